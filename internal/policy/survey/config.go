package survey

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/sys/atomicfile"
)

const stampPrefix = "# Copied by usher from your own settings, without credentials"

// WriteConfig puts a tool's settings file, in a format with # comments, into a
// private home. Changes made to it there last until text changes. Whatever a
// sandbox has left in the home, nothing outside it is written.
func WriteConfig(home, name, text string) error {
	stamp := fmt.Sprintf("%s (%.8x).\n", stampPrefix, sha256.Sum256([]byte(text)))
	old, _ := Head(filepath.Join(home, name), int64(len(stamp)))
	if string(old) == stamp || text == "" && !strings.HasPrefix(string(old), stampPrefix) {
		return nil
	}
	if err := replace(home, name, stamp+text); err != nil {
		return fmt.Errorf("write ~/%s in the private home: %w", name, err)
	}
	return nil
}

func replace(dir, name, text string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return atomicfile.WriteIn(root, name, []byte(text), atomicfile.Options{})
}
