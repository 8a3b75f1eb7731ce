package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/policy/survey"
)

const starter = `// usher's settings for this project. To see what they come to: usher explain
// Denies apply at once. Grants apply for each user who runs: usher trust
{
  "version": 1,
  "permissions": {
    // Writable besides the project, such as "../docs".
    "additionalDirectories": []
  },
  "sandbox": {
    "filesystem": {
      // Out of reach, such as "secrets" or "**/*.pem".
      "denyRead": [%s],
      // Read-only, such as "migrations".
      "denyWrite": []
    },
    "network": {
      // The network is closed but for these, such as "*.example.com:443".
      "allowedDomains": [],
      // The package hosts of your own "go", "npm", "pip" or "cargo".
      "allowedRegistries": [%s]
    }
  }
}
`

// Init writes a commented settings file that suits the project at the top of
// the workspace, and returns its path. It never replaces one.
func Init(workspace string) (string, error) {
	path := projectSources(workspace, inProject)[0].path
	if survey.Exists(path) {
		return "", fmt.Errorf("%s exists already; edit it, or remove it to start again", path)
	}
	// A repository could aim it at the user's own settings.
	if _, err := os.Readlink(filepath.Dir(path)); err == nil {
		return "", fmt.Errorf("%s is a link, and usher writes through none; remove it, or write the file yourself", filepath.Dir(path))
	}
	found := func(pairs ...string) string {
		var values []string
		for _, pair := range pairs {
			value, names, _ := strings.Cut(pair, ":")
			for name := range strings.FieldsSeq(names) {
				// A directory named .env is a Python environment, not a secret.
				if info, err := os.Stat(filepath.Join(workspace, name)); err == nil && !info.IsDir() {
					values = append(values, `"`+value+`"`)
					break
				}
			}
		}
		return strings.Join(values, ", ")
	}
	text := fmt.Appendf(nil, starter,
		found(".env: .env", ".env.local: .env.local", ".env.production: .env.production"),
		found("go: go.mod go.work", "npm: package.json", "pip: pyproject.toml requirements.txt setup.py", "cargo: Cargo.toml"))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return path, create(path, text)
}

// create writes a new file, or leaves none.
func create(path string, text []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = errors.Join(err, f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
