package checkout

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Skip says why a file is left out of an index. It is empty if the file is not.
type Skip string

// The reasons to leave a file out.
const (
	Binary    Skip = "binary"
	LockFile  Skip = "lock file"
	Licence   Skip = "licence"
	Generated Skip = "generated"
	Vendored  Skip = "vendored"
	TooLarge  Skip = "over 64 MiB"
	Link      Skip = "link"
	Submodule Skip = "submodule"
	Missing   Skip = "not on disk"
)

// MaxFile is the size of the largest file that is read.
const MaxFile = 64 << 20

// Read returns the part of the file that belongs in an index, as UTF-8.
func (f File) Read() ([]byte, Skip, error) {
	if skip := f.skipByName(); skip != "" {
		return nil, skip, nil
	}
	info, err := os.Lstat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, Missing, nil
	case err != nil:
		return nil, "", err
	case info.IsDir():
		return nil, Submodule, nil
	case !info.Mode().IsRegular():
		return nil, Link, nil
	case info.Size() > MaxFile:
		return nil, TooLarge, nil
	}
	data, err := os.ReadFile(f.Path)
	if err != nil {
		return nil, "", err
	}
	text, ok := Decode(data)
	switch {
	case !ok:
		return nil, Binary, nil
	case f.generated == unsaid && saysGenerated(text):
		return nil, Generated, nil
	}
	return withoutLicences(text), "", nil
}

func (f File) skipByName() Skip {
	folder, base := path.Split(strings.ToLower(f.Name))
	switch {
	case f.vendored == yes, f.vendored == unsaid && slices.ContainsFunc(strings.Split(folder, "/"), isVendorFolder):
		return Vendored
	case f.generated == yes, f.generated == unsaid && isGeneratedName(base):
		return Generated
	case isLockFile(base):
		return LockFile
	case isLicenceFile(base):
		return Licence
	}
	return ""
}

func isVendorFolder(name string) bool {
	switch name {
	case "vendor", "_vendor", "vendored", "third_party", "third-party", "thirdparty", "3rdparty",
		"node_modules", "bower_components", "site-packages", ".yarn":
		return true
	}
	return false
}

func isGeneratedName(name string) bool {
	return name == "gradlew" || name == "gradlew.bat" || name == "mvnw" || name == "mvnw.cmd" ||
		hasAnySuffix(name, ".min.js", ".min.mjs", ".min.css", ".js.map", ".mjs.map", ".ts.map", ".css.map",
			".pb.go", ".pb.cc", ".pb.h", "_pb2.py", "_pb2_grpc.py", ".designer.cs", ".g.dart")
}

func isLockFile(name string) bool {
	switch name {
	case "go.sum", "go.work.sum", "npm-shrinkwrap.json", "package.resolved":
		return true
	}
	return hasAnySuffix(name, ".lock", ".lockfile", "-lock.json", ".lock.json", "-lock.yaml", "-lock.yml", ".lock.hcl")
}

// isLicenceFile accepts LICENSE, LICENSE-MIT and COPYING.txt, but not license.go.
func isLicenceFile(name string) bool {
	extension := path.Ext(name)
	switch extension {
	case ".md", ".txt", ".rst", ".lib", ".lesser", ".mit", ".bsd", ".apache", ".0":
		name = strings.TrimSuffix(name, extension)
	case "":
	default:
		return false
	}
	name, kind, _ := strings.Cut(name, "-")
	if kind != "" && !slices.ContainsFunc([]string{"mit", "apache", "bsd", "gpl", "lgpl", "mpl"}, func(k string) bool { return strings.HasPrefix(kind, k) }) {
		return false
	}
	return slices.Contains([]string{"license", "licence", "unlicense", "copying", "copyright", "notice", "patents"}, name)
}

func hasAnySuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// Decode returns a text file's content as UTF-8, and false for a binary file.
// Bytes of other 8-bit encodings stay as they are, and count as no letters.
func Decode(data []byte) (text []byte, ok bool) {
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return nil, false
		}
	}
	// Like git, judge by the start.
	if bytes.IndexByte(data[:min(len(data), 8000)], 0) >= 0 || bytes.HasPrefix(data, []byte("%PDF-")) {
		return nil, false
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), true
}

// utf16Order recognises UTF-16 by its byte order mark or, without one, by a
// start that is mostly ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	var little, big int
	sample := data[:min(len(data), 256)&^1]
	for pair := range slices.Chunk(sample, 2) {
		switch {
		case pair[0] >= '\t' && pair[1] == 0:
			little++
		case pair[0] == 0 && pair[1] >= '\t':
			big++
		}
	}
	most := len(sample) / 2 * 3 / 4
	switch {
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}), big > most:
		return unicode.BigEndian, true
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), little > most:
		return unicode.LittleEndian, true
	}
	return unicode.LittleEndian, false
}
