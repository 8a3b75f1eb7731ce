package toolchain

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/tomlfile"
)

// PrepareHome writes what some tools need in the private home to behave as they do outside.
func PrepareHome(req Request) error {
	return errors.Join(req.namePnpmStore(), req.linkFnm(), req.copyMiseTools())
}

func (req Request) xdg(variable, usual string) string {
	if dir := req.Env.Get(variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(req.Dirs.Home, usual)
}

// namePnpmStore gives the private store the path of the user's. Left alone,
// pnpm finds that it cannot link from the home to the workspace and moves its
// store, and then refuses a node_modules that was made on the other side.
func (req Request) namePnpmStore() error {
	if lookPath(req.Env, "pnpm") == "" {
		return nil
	}
	store := cmp.Or(req.Env.Get("PNPM_HOME"), req.xdg("XDG_DATA_HOME", ".local/share")+"/pnpm") + "/store"
	config := req.xdg("XDG_CONFIG_HOME", ".config")
	for _, setting := range [][2]string{{req.Dirs.Home + "/.npmrc", "store-dir"}, {config + "/pnpm/rc", "store-dir"}, {config + "/pnpm/config.yaml", "storeDir"}} {
		text, _ := survey.ReadFile(setting[0])
		for line := range strings.Lines(string(text)) {
			if value, ok := strings.CutPrefix(line, setting[1]); ok {
				store = strings.Trim(value, "=: \t\r\n\"'")
			}
		}
	}
	store = req.Dirs.Expand(cmp.Or(req.Env.Get("pnpm_config_store_dir"), req.Env.Get("PNPM_CONFIG_STORE_DIR"), store))
	if !policy.Within(store, req.Dirs.Home) {
		return nil // nothing private can lie there
	}
	// The second is for versions before 11.
	return errors.Join(
		survey.WriteConfig(req.Home, ".config/pnpm/config.yaml", "storeDir: "+strconv.Quote(store)+"\n"),
		survey.WriteConfig(req.Home, ".config/pnpm/rc", "store-dir="+store+"\n"),
	)
}

// fnm chooses a version by replacing a link that belongs to one shell. Inside
// there is a copy of that link, so "fnm use" works and changes nothing outside.
const fnmVariable = "FNM_MULTISHELL_PATH"

// fnmLink returns where the shell's link leads, and the copy's path under the home.
func (req Request) fnmLink() (target, name string) {
	link := req.Env.Get(fnmVariable)
	if link == "" {
		return "", ""
	}
	target, _ = os.Readlink(link)
	return target, ".fnm-shells/" + filepath.Base(link)
}

func (req Request) linkFnm() error {
	target, name := req.fnmLink()
	if target == "" {
		return nil
	}
	home, err := os.OpenRoot(req.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	if err = home.MkdirAll(filepath.Dir(name), 0o700); err == nil {
		_ = home.Remove(name)
		err = home.Symlink(target, name)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("fnm use will not work inside: %w", err)
	}
	return nil
}

// redirectFnm returns PATH with the copy before the shell's own link, which
// still serves a sandbox whose home was not prepared.
func (s *surveyor) redirectFnm(path string) string {
	target, name := s.fnmLink()
	if target == "" {
		return path
	}
	own, bin := filepath.Join(s.Dirs.Home, name), s.Env.Get(fnmVariable)+"/bin"
	s.set(fnmVariable, own)
	return strings.Replace(path, bin, own+"/bin:"+bin, 1)
}

// copyMiseTools carries the default versions in, and not the rest of that
// file, which can set secrets.
func (req Request) copyMiseTools() error {
	file := cmp.Or(req.Env.Get("MISE_GLOBAL_CONFIG_FILE"), req.xdg("XDG_CONFIG_HOME", ".config")+"/mise/config.toml")
	raw, _ := survey.ReadFile(file)      // most have none
	root, _ := tomlfile.Parse(file, raw) // mise itself reports a broken one
	tools := root.Get("tools")
	if tools == nil || tools.Kind != jsonfile.Object {
		return nil
	}
	text := "[tools]\n"
	for _, tool := range tools.Items {
		choices := []*jsonfile.Node{tool}
		if tool.Kind == jsonfile.Array {
			choices = tool.Items
		}
		var versions []string
		for _, choice := range choices {
			versions = append(versions, strconv.Quote(cmp.Or(choice.Get("version"), choice).Text))
		}
		text += fmt.Sprintf("%q = [%s]\n", tool.Key.Text, strings.Join(versions, ", "))
	}
	return survey.WriteConfig(req.Home, ".config/mise/config.toml", text)
}
