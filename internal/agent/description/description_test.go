package description

import (
	"strings"
	"testing"
)

func TestBuiltinsAndTheFirstVersionAreRead(t *testing.T) {
	for _, name := range BuiltinNames() {
		if a, err := Builtin(name); err != nil || !a.Starts(name) || len(a.Secrets) == 0 {
			t.Errorf("%s: got %+v, %v", name, a, err)
		}
	}
	a, err := Load("testdata/v1", "helper")
	if err != nil || !a.Starts("helper-cli") || a.Secrets[0].Keys[0].Variable != "HELPER_API_KEY" || a.Secrets[0].URL[0].File != "config" {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestAMalformedFileGetsItsCause(t *testing.T) {
	const v = `{"version": 1, `
	for text, want := range map[string]string{
		`{"programs": [`:                    "a.json:1:",
		`[]`:                                `"version": 1`,
		`{"version": 2}`:                    "update usher",
		v + `"program": ["x"]}`:             `unknown field "program"`,
		v + `"programs": "x"}`:              `"programs" cannot be a JSON string`,
		v + `"carry": ["/etc"]}`:            "below the home",
		v + `"carry": ["~/../other"]}`:      "below the home",
		v + `"state": ["~/"]}`:              "below the home",
		v + `"protect": ["~/.x"]}`:          "in a project",
		v + `"set": {"A=B": ""}}`:           "variable's name",
		v + `"secrets": [{"keys":["$K"]}]}`: "no url",
		v + `"secrets": [{"url":["https://*.example"], "keys":["$K"]}]}`:                     "wildcard",
		v + `"secrets": [{"url":["https://a.example"], "keys":["sk-pasted"]}]}`:              "not a source",
		v + `"secrets": [{"url":["https://a.example"], "keys":["other#/key"]}]}`:             "not under copy",
		v + `"secrets": [{"url":["https://a.example"], "keys":["$K"], "requests":["/v1"]}]}`: "not a request",
		v + `"secrets": [{"url":["https://a.example"], "login":{"file":"x"}}]}`:              "must be under copy",
	} {
		_, err := parse("a.json", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sk-pasted") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
