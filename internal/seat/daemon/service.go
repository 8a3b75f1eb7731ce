package daemon

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Service is the file that has the system's service manager run the daemon.
type Service struct {
	Path    string
	Content string
	// Next holds the commands that start it, and what else the user must know.
	Next []string
}

// NewService returns the service that runs the program at executable, for the
// system that goos names. It holds no secret.
func NewService(goos, executable string, d dirs.Dirs, env dirs.Environ) (Service, error) {
	// A service manager starts with next to nothing, and the daemon has to find
	// the same files and agent CLIs as this shell does.
	var variables [][2]string
	for _, name := range []string{"PATH", "USHER_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"} {
		value := env.Get(name)
		if value != "" && name == "USHER_HOME" {
			value = d.State
		}
		if strings.ContainsFunc(value+executable, unicode.IsControl) {
			return Service{}, fmt.Errorf("%s or usher's own path holds a control character, which a service file cannot", name)
		}
		if value != "" {
			variables = append(variables, [2]string{name, value})
		}
	}
	switch goos {
	case "linux":
		return systemd(executable, d, env, variables), nil
	case "darwin":
		return launchd(executable, d, variables), nil
	default:
		return Service{}, fmt.Errorf("usher knows no service manager on %s; have yours run `usher daemon run`", goos)
	}
}

// Install writes the file.
func (s Service) Install() error {
	if err := os.MkdirAll(filepath.Dir(s.Path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(s.Path, []byte(s.Content), atomicfile.Options{Mode: 0o644, KeepMode: true, Sync: true})
}

func systemd(executable string, d dirs.Dirs, env dirs.Environ, variables [][2]string) Service {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%")
	var lines strings.Builder
	for _, v := range variables {
		fmt.Fprintf(&lines, "Environment=\"%s=%s\"\n", v[0], escape.Replace(v[1]))
	}
	config := env.Get("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		config = filepath.Join(d.Home, ".config")
	}
	keys := filepath.Join(d.Config, "daemon.env")
	return Service{
		Path: filepath.Join(config, "systemd", "user", "usher.service"),
		Content: fmt.Sprintf(`[Unit]
Description=usher: this machine's seats
StartLimitIntervalSec=300
StartLimitBurst=10

[Service]
ExecStart="%s" daemon run
%sEnvironmentFile=-%s
Restart=on-failure
RestartSec=5
# The daemon ends its own jails, and hands their events back first.
KillMode=mixed

[Install]
WantedBy=default.target
`, escape.Replace(executable), lines.String(), strings.ReplaceAll(keys, "%", "%%")),
		Next: []string{
			"systemctl --user daemon-reload",
			"systemctl --user enable --now usher",
			"loginctl enable-linger    # to keep it running after you log out",
			"# Model keys and proxy variables go in " + keys + ", one NAME=VALUE a line.",
		},
	}
}

func launchd(executable string, d dirs.Dirs, variables [][2]string) Service {
	escape := func(s string) string {
		var text strings.Builder
		_ = xml.EscapeText(&text, []byte(s)) // a builder cannot fail
		return text.String()
	}
	var entries strings.Builder
	for _, v := range variables {
		fmt.Fprintf(&entries, "    <key>%s</key><string>%s</string>\n", v[0], escape(v[1]))
	}
	const label = "usher.daemon"
	path := filepath.Join(d.Home, "Library", "LaunchAgents", label+".plist")
	return Service{
		Path: path,
		Content: fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>%s</string>
  <key>ProgramArguments</key>
  <array><string>%s</string><string>daemon</string><string>run</string></array>
  <key>EnvironmentVariables</key>
  <dict>
%s  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>30</integer>
  <key>StandardErrorPath</key><string>%s</string>
</dict>
</plist>
`, label, escape(executable), entries.String(), escape(file(d, "daemon.log"))),
		Next: []string{
			`launchctl bootstrap "gui/$(id -u)" ~/Library/LaunchAgents/` + label + ".plist",
			"# Give it a model key with `launchctl setenv NAME VALUE` first, unless the agent is logged in.",
		},
	}
}
