// Package checkout reads a repo's own source from disk for a guard index,
// leaving out what other repos are likely to have too.
package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// File is a file that may be indexed.
type File struct {
	Path string // as it can be opened
	Name string // below the folder that was listed, with forward slashes

	// What .gitattributes says, which outranks the file's name and content.
	generated, vendored opinion
}

type opinion int8

const (
	unsaid opinion = iota
	yes
	no
)

// List returns the files that git tracks at or below path. Outside any checkout
// it returns every file, and tracked is false.
func List(ctx context.Context, path string) (files []File, tracked bool, err error) {
	// A folder that is reached through a link would not be walked.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, false, err
	}
	dir, name := path, "."
	if info, err := os.Stat(path); err != nil {
		return nil, false, err
	} else if !info.IsDir() {
		dir, name = filepath.Dir(path), filepath.Base(path)
	}
	if !inCheckout(dir) {
		files, err = walk(dir, path)
		return files, false, err
	}
	names, err := git(ctx, dir, nil, "--literal-pathspecs", "ls-files", "-z", "--", name)
	if err != nil {
		return nil, true, err
	}
	attributes, err := git(ctx, dir, names, "check-attr", "-z", "--stdin", "linguist-generated", "linguist-vendored")
	if err != nil {
		return nil, true, err
	}
	// Each file has two records of three fields: its name, an attribute, the value.
	for fields := range slices.Chunk(strings.Split(string(attributes), "\x00"), 6) {
		if len(fields) == 6 {
			path := filepath.Join(dir, filepath.FromSlash(fields[0]))
			files = append(files, File{path, fields[0], parseOpinion(fields[2]), parseOpinion(fields[5])})
		}
	}
	return slices.Compact(files), true, nil // a file in conflict is listed once for each side
}

func parseOpinion(value string) opinion {
	switch value {
	case "set", "true":
		return yes
	case "unset", "false":
		return no
	}
	return unsaid
}

// inCheckout does not ask git, so that a git that is missing or refuses is an
// error instead of a reason to index untracked files.
func inCheckout(dir string) bool {
	dir, err := filepath.Abs(dir)
	for err == nil {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		}
		if filepath.Dir(dir) == dir {
			break
		}
		dir = filepath.Dir(dir)
	}
	return false
}

func walk(base, root string) (files []File, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".hg", ".svn"}, entry.Name()):
			return filepath.SkipDir
		case entry.IsDir():
			return nil
		}
		name, err := filepath.Rel(base, path)
		files = append(files, File{Path: path, Name: filepath.ToSlash(name)})
		return err
	})
	return files, err
}

func git(ctx context.Context, dir string, input []byte, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(input)
	// Inside a git hook these point at another repository than the one at dir.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"}, name)
	})
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("git cannot list the files in %s: %s", dir, bytes.TrimSpace(failed.Stderr))
	} else if err != nil {
		return nil, fmt.Errorf("git is needed to list the files in %s: %w", dir, err)
	}
	return out, nil
}
