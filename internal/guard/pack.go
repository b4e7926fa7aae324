package guard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// packVersion changes whenever the same text would get other fingerprints, so
// that an older index is refused instead of quietly matching nothing.
const packVersion = 1

const (
	packedSize   = fingerprintBits / 8
	checksumSize = 4
)

// Pack encodes fingerprints for the store and the management API: a version
// byte, six bytes for each, and a CRC-32 of both.
func Pack(prints []Fingerprint) []byte {
	data := make([]byte, 1, 1+len(prints)*packedSize+checksumSize)
	data[0] = packVersion
	for _, p := range prints {
		data = binary.BigEndian.AppendUint16(data, uint16(p>>32))
		data = binary.BigEndian.AppendUint32(data, uint32(p))
	}
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// Unpack is the inverse of Pack. Its errors are safe to show.
func Unpack(data []byte) ([]Fingerprint, error) {
	p, err := openPack(data)
	if err != nil {
		return nil, err
	}
	prints := make([]Fingerprint, p.len())
	for i := range prints {
		prints[i] = p.at(i)
	}
	return prints, nil
}

// packed is the fingerprints of a pack that has been verified.
type packed []byte

func openPack(data []byte) (packed, error) {
	end := len(data) - checksumSize
	switch {
	case end < 1:
		return nil, errors.New("the fingerprints are cut short")
	case binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]):
		return nil, errors.New("the fingerprints do not match their checksum")
	case data[0] != packVersion:
		return nil, fmt.Errorf("the fingerprints are in format %d, and this version of tiergate reads format %d", data[0], packVersion)
	case (end-1)%packedSize != 0:
		return nil, errors.New("the last fingerprint is incomplete")
	}
	return packed(data[1:end]), nil
}

// openChunk opens a pack from the store, where fingerprints are in rising order.
func openChunk(data []byte) (packed, error) {
	p, err := openPack(data)
	if err != nil {
		return nil, err
	}
	for i := 1; i < p.len(); i++ {
		if p.at(i-1) >= p.at(i) {
			return nil, errors.New("the fingerprints are out of order")
		}
	}
	return p, nil
}

func (p packed) len() int { return len(p) / packedSize }

func (p packed) at(i int) Fingerprint {
	b := p[i*packedSize:][:packedSize]
	return Fingerprint(binary.BigEndian.Uint16(b))<<32 | Fingerprint(binary.BigEndian.Uint32(b[2:]))
}
