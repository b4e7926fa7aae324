package guard

import (
	"math"

	"github.com/zeebo/xxh3"
)

// Fingerprint is a 48-bit hash of gram consecutive letters.
type Fingerprint uint64

const (
	fingerprintBits = 48

	// gram is the number of letters under one hash: shorter likenesses are noise.
	gram = 48
	// window is the number of consecutive hashes of which one is kept.
	window = 32
	// guarantee is the length of the shortest passage that is sure to match.
	guarantee = gram + hitsToMatch*window - 1

	rollFactor = 0x9E3779B97F4A7C15
)

// appendFingerprints appends the fingerprints of letters to dst, in the order
// of the text. Stored indexes depend on this function: see packVersion.
//
// A rolling hash only picks the positions. It is linear, and overlapping values
// of it could be solved for the text, so what is kept is a second hash.
func appendFingerprints(dst []Fingerprint, letters []byte) []Fingerprint {
	if len(letters) < gram+window-1 {
		return dst
	}
	var rolling uint64
	leaving := uint64(1)
	for _, c := range letters[:gram-1] {
		rolling = (rolling + uint64(c)) * rollFactor
		leaving *= rollFactor
	}
	leaving *= rollFactor

	// A rank is a hash above its position inverted, so that the least rank is
	// the rightmost least hash, and tells where that is.
	var ranks [window]uint64
	least, expires := uint64(math.MaxUint64), window-1
	first := letters[:len(letters)-gram+1]
	for i, c := range letters[gram-1:] {
		rolling = (rolling + uint64(c)) * rollFactor
		rank := rolling&^math.MaxUint32 | uint64(^uint32(i))
		rolling -= uint64(first[i]) * leaving
		ranks[uint(i)%window] = rank
		switch {
		case i == expires:
			least = rank
			for _, r := range &ranks {
				least = min(least, r)
			}
		case rank < least && i >= window:
			least = rank
		default:
			continue
		}
		at := int(^uint32(least))
		expires = at + window
		next := Fingerprint(xxh3.Hash(letters[at:at+gram]) >> (64 - fingerprintBits))
		if len(dst) == 0 || dst[len(dst)-1] != next {
			dst = append(dst, next)
		}
	}
	return dst
}
