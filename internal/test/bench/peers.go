package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Each peer gets usher's policy: the workspace writable, and one host allowed.
const (
	srtSettings = `{"network": {"allowedDomains": ["` + allowedHost + `"], "deniedDomains": []},
"filesystem": {"allowWrite": ["."], "denyWrite": [], "denyRead": []}}`

	// Without the feature, Codex ignores the list and leaves the network open.
	codexConfig = `default_permissions = "bench"
features.network_proxy = true
[permissions.bench]
extends = ":workspace"
network = { enabled = true, domains = { "` + allowedHost + `" = "allow" } }
`
)

// launchBesidePeers has a race of its own, as the peers are too slow for many rounds.
func launchBesidePeers(w *world, _ int) ([]row, error) {
	packages := filepath.Join(w.tools, "npm/lib/node_modules")
	srtPackage, codexPackage := filepath.Join(packages, "@anthropic-ai/sandbox-runtime"), filepath.Join(packages, "@openai/codex")
	// Codex's own binary is a harder baseline than its Node launcher.
	native, _ := filepath.Glob(filepath.Join(codexPackage, "node_modules/@openai/*/vendor/*/bin/codex"))
	srtVersion, srtErr := packageVersion(srtPackage)
	codexVersion, codexErr := packageVersion(codexPackage)
	if srtErr != nil || codexErr != nil || len(native) == 0 {
		return nil, fmt.Errorf("srt or Codex is not in %s; run scripts/install-tools", packages)
	}
	if err := errors.Join(
		writeFile(filepath.Join(w.home, ".srt-settings.json"), srtSettings),
		writeFile(filepath.Join(w.home, ".codex/config.toml"), codexConfig),
	); err != nil {
		return nil, err
	}
	w.addToPath(filepath.Join(w.tools, "node/bin"))
	usher := w.usherRun("--allow-host", allowedHost)
	srt := prefix{filepath.Join(w.tools, "npm/bin/srt"), "--"}
	codex := prefix{native[0], "sandbox", "--permission-profile", "bench", "--"}
	if err := w.checkConfining(usher, srt, codex); err != nil {
		return nil, err
	}
	t, err := race(w.rounds(11), w.spawn(usher), w.spawn(srt), w.spawn(codex))
	if err != nil {
		return nil, err
	}
	return []row{
		compare("Launch, beside srt", t[0].median(), "srt "+srtVersion, t[1].median(), 1),
		compare("Launch, beside `codex sandbox`", t[0].median(), "Codex "+codexVersion+" without its Node launcher", t[2].median(), 1),
	}, nil
}

func packageVersion(dir string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, "package.json"))
	if err != nil {
		return "", err
	}
	var manifest struct{ Version string }
	err = json.Unmarshal(text, &manifest)
	return manifest.Version, err
}
