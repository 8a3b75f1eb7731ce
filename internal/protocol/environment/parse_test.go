package environment

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func stored(t *testing.T, text string) *Environment {
	t.Helper()
	e, err := ParseStored([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return e
}

func wantJSON(t *testing.T, e *Environment, want string) {
	t.Helper()
	var a, b any
	if err := errors.Join(json.Unmarshal([]byte(want), &a), json.Unmarshal(e.JSON(), &b)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(a, b); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func inUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestEverySavedFormReadsTheSame(t *testing.T) {
	plain := fixture(t, "v1.json")
	forms := map[string]string{"comments and commas": "// a seat\n" + strings.ReplaceAll(plain, `"high",`, `"high", /* why */`)}
	forms["comments and commas"] = strings.ReplaceAll(forms["comments and commas"], `"8080"]`, `"8080",]`) + "// the end"
	forms["YAML with markers"] = "---\n" + fixture(t, "v1.yaml") + "---\n"
	for _, name := range []string{"v1.json", "v1.yaml"} {
		text := fixture(t, name)
		forms[name], forms[name+" BOM"] = text, "\ufeff"+text
		forms[name+" CRLF"], forms[name+" UTF-16"] = strings.ReplaceAll(text, "\n", "\r\n"), inUTF16(text)
	}
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			e, err := Parse([]byte(text))
			if err != nil || len(e.Warnings) > 0 {
				t.Fatal(e, err)
			}
			wantJSON(t, e, plain)
		})
	}
}

func TestAllErrorsAreReportedWithTheirPlaces(t *testing.T) {
	_, err := Parse([]byte(`effort: huge
sandbox:
  trsut: public
  network:
    allow-hosts: [https://docs.example/]
mcp:
  - name: a
    command: notes-server --debug
  - name: a
    url: https://docs.example
`))
	problems, _ := errors.AsType[Problems](err)
	want := `env.yaml:1:9: effort: "huge" is not one of low, medium, high, xhigh, max
env.yaml:3:3: sandbox.trsut: unknown key; did you mean "trust"?
env.yaml:5:19: sandbox.network.allow-hosts[0]: "https://docs.example/" is not a host; write "docs.example"
env.yaml:8:14: mcp[0].command: expected a list, found a string
env.yaml:9:11: mcp[1].name: another server is also named "a"
env.yaml:10:10: mcp[1].url: a stdio server has no url; set "transport" to "http" or "sse"`
	if diff := cmp.Diff(want, problems.In("env.yaml")); diff != "" {
		t.Error(diff)
	}
}

func TestMalformedDeclarationsAreRefusedNewOrStored(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for text, want := range map[string]string{
		`{"sandbox": {"trust": "public"}, "sandbox": {}}`:                   "given twice",
		"sandbox:\n  mode: workspace\n  mode: none":                         "given twice",
		`{"mcp": [{"name": "a", "command": ["x"], "Command": ["y"]}]}`:      `did you mean "command"`,
		`{"mcp": [{"name": "a", "command": ["x"], "comman\u0064": ["y"]}]}`: "given twice",
		`{"Sandbox": {}}`:               `did you mean "sandbox"`,
		`{"colour": 1}`:                 "unknown key",
		`{"mcp": {}}`:                   "expected a list, found an object",
		`{"mcp": null}`:                 "found null",
		`{"mcp": ["commonly"]}`:         "mcp[0]: expected an object",
		`[]`:                            "expected an object",
		`{"version": 2}`:                "newer than this usher",
		`{"model": 4}`:                  "expected a string",
		`{"model": "--yolo"}`:           "not a model's name",
		`{"model": "m\"\nx = \"y"}`:     "not a model's name",
		`{"sandbox": {"mode": "jail"}}`: "not one of",

		`{"mcp": [{"name": "a,Bash", "command": ["x"]}]}`:                                                   "mcp[0].name",
		`{"mcp": [{"name": "a", "command": ["x"], "url": "https://a.example"}]}`:                            "both a command and a url",
		`{"mcp": [{"name": "a", "transport": "sse", "command": ["x"]}]}`:                                    "has no command",
		`{"mcp": [{"name": "a", "transport": "ws", "url": "https://a.example"}]}`:                           "not a transport",
		`{"mcp": [{"name": "a", "transport": "http", "url": "http://a", "headers": {"A": "1", "a": "2"}}]}`: "in different case",
		`{"mcp": [{"name": "a", "command": ["x"], "env": {"A": 1}}]}`:                                       "mcp[0].env.A: expected a string",

		`{"workspace": {"path": "$HOME/x"}}`: "variables are not expanded",
		`{"workspace": {"path": "C:\\x"}}`:   "Windows path",
		`{"provider": {"id": "p"}}`:          "provider.baseURL: a provider needs this key",
		`{"model": "m", "provider": {"id": "p", "baseURL": "https://a.example", "keyFile": "/k", "models": [{"apiKey": "x"}]}}`: "looks like a credential",

		"model: a\n---\nmodel: b":                          "second YAML document",
		"sandbox:\n\tmode: workspace":                      "not tabs",
		"sandbox: {network: {allow-hosts: [*.a.example]}}": "put quotes around",
		"model: !env MODEL":                                "YAML tag",
		"model: caf\xe9":                                   "save it as UTF-8",
		"# nothing":                                        "declares nothing",
		"a: &a [*a]":                                       "nested deeper",
		bomb:                                               "limit of 1 MiB",
		strings.Repeat("[", 40):                            "limit of 32",
		"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40): "limit of 32",
		"model: " + strings.Repeat("m", MaxSize):                  "limit of 1 MiB",
	} {
		for _, parse := range []func([]byte) (*Environment, error){Parse, ParseStored} {
			if e, err := parse([]byte(text)); e != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.80s: got %v, want %q", text, err, want)
			}
		}
	}
}

func TestWhatANewDeclarationMayNotSayIsKeptInAStoredOne(t *testing.T) {
	for text, want := range map[string]string{
		`{"sandbox": {"trust": "internal"}}`:                                   `write "public", or leave the key out`,
		`{"sandbox": {"trust": "workspace"}}`:                                  `write "public", or leave the key out`,
		`{"sandbox": {"trust": "public", "allow": ["web"]}}`:                   "no tool allowances",
		`{"sandbox": {"trust": "public", "quota": {"disk": 1e30}}}`:            "unknown key",
		`{"sandbox": {"trust": "public"}, "skills": {"commonly": ["review"]}}`: "cannot fetch skills",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
		e := stored(t, text)
		wantJSON(t, e, text)
		if c, err := e.Confinement(); err != nil || !c.Confined || !c.Floor || len(e.Warnings) != 1 {
			t.Errorf("%s: got %+v, %v, warnings %v", text, c, err, e.Warnings)
		}
	}
}

func TestEmptyValuesSurviveARewrite(t *testing.T) {
	const text = `{"workspace": {}, "sandbox": {"network": {}}, "mcp": []}`
	wantJSON(t, stored(t, text), text)
	if stored(t, "null") != nil || stored(t, "") != nil {
		t.Error("nothing was declared, yet there is an environment")
	}
}

func TestDecodingARecordUsesTheSameParser(t *testing.T) {
	var record struct{ Environment *Environment }
	err := json.Unmarshal([]byte(`{"environment": {"sandbox": {"mode": "workspace", "MODE": "none"}}}`), &record)
	if _, ok := errors.AsType[Problems](err); !ok {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{fixture(f, "v1.json"), fixture(f, "v1.yaml"), inUTF16("model: m"), "a: &a {b: *a}", "sandbox: {zzz: [0x10, ~, True, {<<: {a: 1}}]}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, newErr := Parse(data)
		e, err := ParseStored(data)
		if err != nil {
			if newErr == nil {
				t.Fatalf("good as new, bad as stored: %v", err)
			}
			return
		}
		again, err := ParseStored(e.JSON())
		if err != nil || !again.Equal(e) {
			t.Fatalf("%s does not read back: %v", e.JSON(), err)
		}
		for _, r := range guard().Audit(e).Refusals {
			if strings.ContainsAny(r.String(), "\n\r\x1b") {
				t.Fatalf("not one plain line: %q", r)
			}
		}
	})
}
