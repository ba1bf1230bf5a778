package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// Pack makes the archive of a chart's folder, without what .helmignore names.
// The same files give the same digest, whatever their times and modes.
func Pack(folder fs.FS) (Archive, error) {
	ignore, err := readIgnoreRules(folder)
	if err != nil {
		return Archive{}, err
	}
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	files, left := tar.NewWriter(zipper), int64(maxUnpackedBytes)
	err = fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && ignore.match(name, true):
			return fs.SkipDir
		case entry.IsDir() || ignore.match(name, false):
			return nil
		}
		info, err := fs.Stat(folder, name)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s in the chart is no plain file: replace it with a copy, or name it in .helmignore", name)
		}
		if left -= info.Size(); left < 0 || info.Size() < 0 {
			return errTooLarge
		}
		return addFile(files, folder, name, info.Size())
	})
	if err != nil {
		return Archive{}, err
	}
	if err := errors.Join(files.Close(), zipper.Close()); err != nil {
		return Archive{}, err
	}
	return Read(packed.Bytes())
}

func addFile(files *tar.Writer, folder fs.FS, name string, size int64) error {
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = files.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: size}); err == nil {
		_, err = io.Copy(files, file)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s in the chart: %w", name, err)
	}
	return nil
}

// ignoreRules are the patterns of .helmignore.
type ignoreRules []string

func readIgnoreRules(folder fs.FS) (ignoreRules, error) {
	rules := ignoreRules{"templates/.?*"} // Helm always adds this one
	file, err := folder.Open(".helmignore")
	if errors.Is(err, fs.ErrNotExist) {
		return rules, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	const maxRuleBytes = 64 << 10
	text, err := io.ReadAll(io.LimitReader(file, maxRuleBytes+1))
	if len(text) > maxRuleBytes {
		return nil, fmt.Errorf(".helmignore is larger than the limit of %d KiB", maxRuleBytes>>10)
	}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if _, err := path.Match(line, ""); err != nil || strings.Contains(line, "**") {
			return nil, fmt.Errorf("the pattern %q in .helmignore is malformed, or has **, which Helm refuses", line)
		}
		rules = append(rules, line)
	}
	return rules, err
}

// match follows Helm, where !PATTERN differs from git's: it ignores all that the pattern does not match.
func (rules ignoreRules) match(name string, isDir bool) bool {
	for _, rule := range rules {
		pattern, negated := strings.CutPrefix(rule, "!")
		pattern, onlyDirs := strings.CutSuffix(pattern, "/")
		subject := name
		if !strings.Contains(pattern, "/") {
			subject = path.Base(name)
		}
		matches, _ := path.Match(strings.TrimPrefix(pattern, "/"), subject)
		if (matches && (isDir || !onlyDirs)) != negated {
			return true
		}
	}
	return false
}
