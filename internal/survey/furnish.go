package survey

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const stampPrefix = "# Copied by usher from your own settings, without credentials"

// Furnish puts a tool's settings file, in a format with # comments, into a
// private home. Changes made to it there last until text changes. Whatever a
// sandbox has left in the home, nothing outside it is written.
func Furnish(home, name, text string) error {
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
	temp := name + "." + rand.Text()
	if err = root.WriteFile(temp, []byte(text), 0o600); err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(temp))
	}
	return nil
}
