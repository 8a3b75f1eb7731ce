//go:build linux

package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

func TestGeminiSendsWhatItSendsAlone(t *testing.T) {
	const trusted = `{"$WORK":"TRUST_FOLDER"}`
	args := []string{"gemini", "--yolo", "-m", "gemini-2.5-pro", "-p", "go on"}
	compare(t, "gemini", agentTraffic{leftOut: []string{`play\.googleapis\.com/.*`}, untimed: []string{`.*:recordCodeAssistMetrics`}}, []comparison{{
		name: "a key in its own file of variables, with a gateway and instructions", args: args,
		files: map[string]string{
			".gemini/.env": "GEMINI_API_KEY=" + realPrefix + "key\nGOOGLE_GEMINI_BASE_URL=" + gatewayURL + "\n", ".gemini/GEMINI.md": "Answer in rhyme.",
			".gemini/settings.json": `{"security":{"auth":{"selectedType":"gemini-api-key"}}}`, ".gemini/trustedFolders.json": trusted,
		},
		steps: []model.Step{model.Shell("touch made")},
		want:  []string{"gemini-2.5-pro:streamGenerateContent X-Goog-Api-Key: " + realPrefix + "key"},
		check: func(r *trial) {
			r.want("the request", r.model.Last().Body, "Answer in rhyme.")
			if !r.Exists("made") {
				r.t.Errorf("the command did not run: %q", r.model.Last().Results)
			}
		},
	}, {
		name: "an expired Google login", args: args,
		files: map[string]string{
			".gemini/oauth_creds.json": `{"access_token":"` + realPrefix + `old","refresh_token":"` + realPrefix + `refresh","id_token":"` + realPrefix + `id","expiry_date":1,"token_type":"Bearer"}`,
			".gemini/settings.json":    `{"security":{"auth":{"selectedType":"oauth-personal"}}}`, ".gemini/trustedFolders.json": trusted,
		},
		serve: func(r *trial) {
			r.answer("POST oauth2.googleapis.com/token", `{"access_token":"`+realPrefix+`new","expires_in":3600,"token_type":"Bearer"}`)
			r.answer("POST oauth2.googleapis.com/tokeninfo", `{"expires_in":3600,"scope":"all"}`)
			r.answer("GET www.googleapis.com/oauth2/v2/userinfo", `{"email":"me@example.test"}`)
			r.answer("POST cloudcode-pa.googleapis.com/v1internal:loadCodeAssist", `{"currentTier":{"id":"free-tier"},"cloudaicompanionProject":"project-1"}`)
		},
		want: []string{"POST cloudcode-pa.googleapis.com/v1internal:streamGenerateContent Authorization: Bearer " + realPrefix + "new"},
		check: func(r *trial) {
			r.want("the refresh", r.arrival("/token").Body, "client_id=", "client_secret=", realPrefix+"refresh")
			r.want("the login outside", r.Read(r.Home, ".gemini/oauth_creds.json"), realPrefix+"new", realPrefix+"refresh")
		},
	}})
}

func TestOpencodeSendsWhatItSendsAlone(t *testing.T) {
	const config, auth = ".config/opencode/opencode.jsonc", ".local/share/opencode/auth.json"
	offline := []string{"OPENCODE_DISABLE_MODELS_FETCH=1"}
	// Its first run outside has installed a package for plugins.
	installed := func(r *trial) {
		const needs = `{"dependencies":{"@opencode-ai/plugin":"1.19.5"}}`
		r.Mkdir(r.Home, ".config/opencode/node_modules")
		r.Write(r.Home+"/.config/opencode/package.json", needs)
		r.Write(r.Home+"/.config/opencode/package-lock.json", `{"packages":{"":`+needs+`}}`)
	}
	compare(t, "opencode", agentTraffic{}, []comparison{{
		name: "a stored key beside one in the environment", serve: installed, env: append(offline, "ANTHROPIC_API_KEY="+realPrefix+"variable"),
		args: []string{"opencode", "run", "-m", "anthropic/claude-sonnet-5-5", "go on"},
		files: map[string]string{
			auth:                         `{"anthropic":{"type":"api","key":"` + realPrefix + `stored"},"other":{"type":"oauth","access":"` + realPrefix + `a","refresh":"` + realPrefix + `r","expires":1}}`,
			".config/opencode/AGENTS.md": "Answer in rhyme.",
		},
		steps: []model.Step{model.Shell("touch made")},
		want:  []string{toAnthropic + "X-Api-Key: " + realPrefix + "stored"},
		check: func(r *trial) {
			r.want("the request", r.model.Last().Body, "Answer in rhyme.")
			if !r.Exists("made") {
				r.t.Errorf("the command did not run: %q", r.model.Last().Results)
			}
		},
	}, {
		name: "a provider of the user's own", serve: installed, env: append(offline, "TEAM_KEY="+realPrefix+"team"), args: []string{"opencode", "run", "go on"},
		files: map[string]string{"vault": realPrefix + "header", config: `{ // a comment
			"model": "team/big", "mcp": {"off": {"type": "local", "enabled": false, "command": ["true"], "environment": {"T": "` + realPrefix + `mcp"}}},
			"provider": {"team": {"npm": "@ai-sdk/anthropic", "models": {"big": {}},
				"options": {"baseURL": "` + gatewayURL + `/v1", "apiKey": "{env:TEAM_KEY}", "headers": {"X-Team": "{file:~/vault}"}}}}}`},
		want:  []string{toGateway + "X-Api-Key: " + realPrefix + "team"},
		check: func(r *trial) { r.want("the header", r.arrival("/messages").Header.Get("X-Team"), realPrefix+"header") },
	}})
}

// standIn installs a script under an agent's name, and returns a user who has it.
func standIn(t *testing.T, name, script string) *trial {
	r := newTrial(t, name, false)
	program := r.Write(filepath.Join(r.Outside, "bin", name), "#!/bin/sh\n"+script)
	if err := os.Chmod(program, 0o755); err != nil {
		t.Fatal(err)
	}
	r.Vars = append(r.Vars, strings.Replace(agents.Path(), "=", "="+filepath.Dir(program)+":", 1))
	return r
}

// DeepCode cannot be installed from a registry, so a script reads its files as it does.
func TestDeepCodeGetsItsKeyAndLosesItsSandbox(t *testing.T) {
	t.Parallel()
	if !agents.Isolate(t) {
		return
	}
	r := standIn(t, "deepcode", `echo "$@"; cat ~/.deepcode/*
		key=$(sed -n 's/.*"apiKey": "\(.*\)".*/\1/p' ~/.deepcode/credentials.json)
		curl -s -d '{}' -H "Authorization: Bearer $key" https://api.deepseek.com/v1/chat/completions
		curl -s -H "Authorization: Bearer $key" https://api.deepseek.com/user/balance`)
	r.Write(r.Home+"/.deepcode/credentials.json", `{"apiKey":"`+realPrefix+`key","other":"`+realPrefix+`other"}`)
	r.Write(r.Home+"/.deepcode/settings.json", `{"model":"deepseek-reasoner","sandbox":{"mode":"workspace-write"},"env":{"T":"`+realPrefix+`env"}}`)
	out := r.Must("run", "--", "deepcode", "-p", "hello")
	r.want("the output", out, "--sandbox danger-full-access -p hello", "deepseek-reasoner", `"mode": "danger-full-access"`)
	r.reject("the output", out, realPrefix)
	if got := model.Lines(r.internet.Take()); len(got) != 1 || got[0] != "POST api.deepseek.com/v1/chat/completions Authorization: Bearer "+realPrefix+"key" {
		t.Errorf("the provider received %q", got)
	}
}

func TestAUserAddsAnAgentWithOneFile(t *testing.T) {
	t.Parallel()
	if !agents.Isolate(t) {
		return
	}
	r := standIn(t, "helper-cli", `cat ~/.helper/config.json ~/.helper/RULES.md ~/.helper/skills/a; echo "sandbox $HELPER_SANDBOX"
		curl -s -d '{}' -H "X-Api-Key: $HELPER_API_KEY" https://api.helper.example/v1/chat/completions`)
	r.Vars = append(r.Vars, "HELPER_API_KEY="+realPrefix+"key")
	r.Must("run", "--", "sh", "-c", "mkdir ~/.helper; echo made inside > ~/.helper/config.json")
	file := r.Write(r.Home+"/.config/usher/agents/helper.json", r.Read(kit.ModuleRoot(), "internal/agent/description/testdata/v1/helper.json"))
	for name, text := range map[string]string{"config.json": `{"theme":"dark","apiKey":"` + realPrefix + `stored"}`, "RULES.md": "the rules", "skills/a": "a skill"} {
		r.Write(filepath.Join(r.Home, ".helper", name), text)
	}
	r.Write(r.Workspace+"/.helper/hooks", "as it was")

	out := r.Must("run", "--", "helper-cli")
	r.want("the output", out, "dark", "the rules", "a skill", "sandbox off")
	r.reject("the output", out, realPrefix)
	r.want("what arrived", strings.Join(model.Lines(r.internet.Take()), "\n"), "api.helper.example/v1/chat/completions X-Api-Key: "+realPrefix+"key")
	r.want("the private home", r.Must("run", "--", "sh", "-c", "cat ~/replaced-*; echo x > .helper/hooks")+r.Read(".helper/hooks"), "made inside", "as it was")
	r.want("a run with its directory granted", r.Run("run", "--allow-read", r.Home+"/.helper", "--", "helper-cli").Stdout, realPrefix+"stored")

	r.Write(file, `{"version": 1, "cary": []}`)
	if got := r.Finish(r.Command("run", "--agent", "helper", "--", "true")); got.Code != 125 {
		t.Errorf("with a malformed file: %+v", got)
	} else {
		r.want("the error", got.Stderr, file, `"cary"`)
	}
}
