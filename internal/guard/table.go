package guard

import (
	"math/bits"
	"slices"
)

// slot is a repo's number in a table.
type slot = uint16

const maxRepos = 1 << 16

// table holds the fingerprints of every index in eight bytes each, and is never
// changed once built. A fingerprint's first byte picks a shard, its second a
// bucket, and only the other four are stored. An update shares the shards that
// it does not touch, so a large index that arrives in order is built once.
type table struct {
	shards [256]*shard
}

type shard struct {
	// filter is a Bloom filter with one word a fingerprint. It answers nearly
	// every look-up with one read of memory.
	filter []uint64
	starts [257]uint32 // of the buckets in low and repos
	low    []uint32    // rising within a bucket
	repos  []slot
}

// sift looks at every stride-th fingerprint, up to 64 of them, and sets a bit for
// each that the table may have. No branch depends on what is read from a filter,
// so the cache misses overlap.
func (t *table) sift(prints []Fingerprint, stride int) (likely uint64) {
	var words [64]*uint64
	var masks [64]uint64
	var none uint64
	n := 0
	for i := 0; i < len(prints); i, n = i+stride, n+1 {
		words[n], masks[n] = &none, 1
		if s := t.shards[uint8(prints[i]>>40)]; s != nil {
			words[n], masks[n] = s.probe(prints[i])
		}
	}
	for i := range n {
		_, absent := bits.Sub64(0, masks[i]&^*words[i], 0)
		likely |= (absent ^ 1) << (i % 64)
	}
	return likely
}

func (s *shard) probe(p Fingerprint) (word *uint64, mask uint64) {
	h := uint64(p) * golden
	i, _ := bits.Mul64(h, uint64(len(s.filter)))
	return &s.filter[i], 1<<(p&63) | 1<<(p>>6&63) | 1<<(p>>12&63) | 1<<(p>>18&63)
}

// holders returns the repos that have the fingerprint, in rising order.
func (t *table) holders(p Fingerprint) []slot {
	s := t.shards[uint8(p>>40)]
	if s == nil {
		return nil
	}
	bucket, low := int(uint8(p>>32)), uint32(p)
	from, to := int(s.starts[bucket]), int(s.starts[bucket+1])
	// Hashes are spread evenly, so a value says roughly where it is.
	i := from + int(uint64(to-from)*uint64(low)>>32)
	for i > from && s.low[i-1] >= low {
		i--
	}
	for i < to && s.low[i] < low {
		i++
	}
	end := i
	for end < to && s.low[end] == low {
		end++
	}
	return s.repos[i:end]
}

// addition is fingerprints of one repo, in rising order.
type addition struct {
	repo   slot
	prints packed
}

// entry is a fingerprint above a slot, the form in which shards are rebuilt.
type entry uint64

// update returns t without the dropped repos and then with the additions, which
// it uses up.
func (t *table) update(drop map[slot]bool, additions []addition) *table {
	next := *t
	var old, added, merged []entry
	for i, s := range t.shards {
		added = added[:0]
		for j := range additions {
			a := &additions[j]
			for ; len(a.prints) > 0 && int(a.prints[0]) == i; a.prints = a.prints[packedSize:] {
				added = append(added, entry(a.prints.at(0))<<16|entry(a.repo))
			}
		}
		if len(added) == 0 && len(drop) == 0 {
			continue
		}
		slices.Sort(added)
		old = s.appendEntries(old[:0], i, drop)
		merged = appendMerged(merged[:0], old, added)
		next.shards[i] = newShard(slices.Compact(merged))
	}
	return &next
}

func (s *shard) appendEntries(dst []entry, number int, drop map[slot]bool) []entry {
	if s == nil {
		return dst
	}
	for bucket := range 256 {
		top := entry(number)<<56 | entry(bucket)<<48
		for i := s.starts[bucket]; i < s.starts[bucket+1]; i++ {
			if len(drop) == 0 || !drop[s.repos[i]] {
				dst = append(dst, top|entry(s.low[i])<<16|entry(s.repos[i]))
			}
		}
	}
	return dst
}

func appendMerged(dst, a, b []entry) []entry {
	for len(a) > 0 && len(b) > 0 {
		if a[0] <= b[0] {
			dst, a = append(dst, a[0]), a[1:]
		} else {
			dst, b = append(dst, b[0]), b[1:]
		}
	}
	return append(append(dst, a...), b...)
}

func newShard(entries []entry) *shard {
	if len(entries) == 0 {
		return nil
	}
	s := &shard{
		filter: make([]uint64, len(entries)/4+1),
		low:    make([]uint32, len(entries)),
		repos:  make([]slot, len(entries)),
	}
	for i, e := range entries {
		word, mask := s.probe(Fingerprint(e >> 16))
		*word |= mask
		s.low[i], s.repos[i] = uint32(e>>16), slot(e)
		s.starts[int(uint8(e>>48))+1]++
	}
	for bucket := range 256 {
		s.starts[bucket+1] += s.starts[bucket]
	}
	return s
}
