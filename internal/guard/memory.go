package guard

import (
	"crypto/rand"
	"encoding/binary"
	"sync/atomic"
)

// memorySlots makes a memory of one megabyte, good for about a gigabyte of text.
const memorySlots = 1 << 17

// memory holds the hashes of blocks that were clean. A newer hash overwrites an
// older one in its slot, which costs a scan and never a verdict. The hashes are
// seeded, so that nobody can prepare a text that passes for another.
type memory struct {
	seed  uint64
	slots []atomic.Uint64
}

func newMemory() *memory {
	return &memory{seed: random64(), slots: make([]atomic.Uint64, memorySlots)}
}

func (m *memory) has(key uint64) bool { return key != 0 && m.slot(key).Load() == key }
func (m *memory) add(key uint64)      { m.slot(key).Store(key) }

func (m *memory) slot(key uint64) *atomic.Uint64 { return &m.slots[(key>>32)%memorySlots] }

func random64() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.BigEndian.Uint64(b[:])
}
