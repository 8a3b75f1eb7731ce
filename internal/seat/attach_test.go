package seat

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit/instance"
)

func (m *machine) attach(adapter, pod, declaration string) error {
	a := Attachment{Adapter: adapter, Name: "alpha", Pod: cmp.Or(pod, m.Server.Pod)}
	if declaration != "" {
		a.EnvironmentFile = m.Write("environment.yaml", declaration)
	}
	_, _, err := m.site().Attach(m.t.Context(), a)
	return err
}

func (m *machine) wantEnvironment(declaration string) {
	m.t.Helper()
	want, err := environment.Parse([]byte(declaration))
	must(m.t, err)
	want.MCP = append(want.MCP, environment.Shipped())
	if got := m.load("alpha").Environment; !got.Equal(want) {
		m.t.Errorf("got %s, want %s", got.JSON(), want.JSON())
	}
}

func (m *machine) wantNothingAttached() {
	m.t.Helper()
	if a := m.Server.Agent("alpha"); len(a.Pods) > 0 || a.Mints > 0 || m.Record("alpha") != "" {
		m.t.Errorf("the server has %+v, and the record is %q", a, m.Record("alpha"))
	}
}

func TestAttachAndBootstrapGiveToolsAndAJailThatSuitsThePod(t *testing.T) {
	t.Parallel()
	for want, isPublic := range map[string]bool{public: true, jailed: false} {
		t.Run("attach", func(t *testing.T) {
			m := newMachine(t, instance.Old)
			m.Server.SetPublic(m.Server.Pod, isPublic)
			must(t, m.attach("claude", "demo", ""))
			m.wantEnvironment(want)
		})
		t.Run("bootstrap", func(t *testing.T) {
			m := newMachine(t, instance.New)
			m.Server.Install(m.Server.AddPod("Second", isPublic), "alpha")
			m.Vars = append(m.Vars, "COMMONLY_API_URL="+m.Server.URL, "COMMONLY_AGENT_TOKEN="+m.Server.Install(m.Server.Pod, "alpha"))
			_, err := m.site().FindOrBootstrap(t.Context(), "beta", "")
			wantError(t, err, "belongs to alpha")
			_, err = m.site().FindOrBootstrap(t.Context(), "alpha", "")
			must(t, err)
			m.wantEnvironment(want)
		})
	}
}

func TestBootstrapTakesAPodOfUnknownVisibilityForPublic(t *testing.T) {
	m := newMachine(t, instance.Old)
	m.Vars = append(m.Vars, "COMMONLY_API_URL="+m.Server.URL, "COMMONLY_AGENT_TOKEN="+m.Server.Install(m.Server.Pod, "alpha"))
	must(t, os.Remove(m.Path("config.json")))
	_, err := m.site().FindOrBootstrap(t.Context(), "alpha", "codex")
	must(t, err)
	m.wantEnvironment(public)
}

func TestAttachInventsNoEnvironmentForTheStub(t *testing.T) {
	m := newMachine(t, instance.Old)
	m.Server.SetPublic(m.Server.Pod, true)
	if must(t, m.attach("stub", "", "")); strings.Contains(m.Record("alpha"), "environment") {
		t.Error(m.Record("alpha"))
	}
}

func TestAnUnconfinedSeatAttachesOnlyToAPodKnownToBePrivate(t *testing.T) {
	m := newMachine(t, instance.Old)
	open := m.Server.AddPod("Open", true)
	wantError(t, m.attach("claude", open, unconfined), `"Open" is public`, `"trust": "public"`)
	m.fail(http.MethodGet, m.Server.Pod, http.StatusInternalServerError)
	wantError(t, m.attach("claude", "", unconfined), "cannot tell whether the pod is public")
	m.wantNothingAttached()
	m.Server.Intercept(nil)
	must(t, m.attach("claude", "", unconfined))
	m.wantEnvironment(unconfined)
	wantError(t, m.attach("claude", open, ""), "without public trust")
}

func TestAttachChecksEverythingBeforeItChangesTheServer(t *testing.T) {
	m := newMachine(t, instance.New)
	wantError(t, m.attach("pi", "", ""), "pi is not on PATH")
	wantError(t, m.attach("stub", "Dmeo", ""), "Demo ("+m.Server.Pod+")")
	wantError(t, m.attach("claude", "", "sandbox:\n  trust: internal\nzzz: m\n"), "environment.yaml:2:", `write "public"`, "environment.yaml:3:")
	wantError(t, m.attach("claude", "", `{"sandbox":{"mode":"container"}}`), "does not implement")
	m.Install("claude", "#!/bin/sh\necho 1.0.0\n")
	wantError(t, m.attach("claude", "", public), "tool floor")
	m.wantNothingAttached()
}

func TestAnAttachThatGetsNoTokenIsUndone(t *testing.T) {
	m := newMachine(t, instance.New)
	m.fail(http.MethodPost, "/runtime-tokens", http.StatusForbidden)
	wantError(t, m.attach("stub", "", ""), "403")
	m.wantNothingAttached()
}

func TestAttachSaysWhyANameCannotBePublished(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		status := map[string]int{"/api/registry/publish": http.StatusBadRequest, "/api/registry/install": http.StatusNotFound}[r.URL.Path]
		if status != 0 {
			w.WriteHeader(status)
		}
		return status != 0
	})
	wantError(t, m.attach("stub", "", ""), "would not register the name alpha")
	m.wantNothingAttached()
}

func TestAttachingAgainKeepsTheEnvironmentAndUploadsNone(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Write("notes.md", "seed")
	must(t, m.attach("claude", "", "sandbox: {mode: workspace}\nworkspace: {seed: [notes.md]}"), m.attach("codex", "", ""))
	m.wantEnvironment(`{"sandbox":{"mode":"workspace"},"workspace":{"seed":["` + m.Workspace + `/notes.md"]}}`)
	if s, a := m.load("alpha"), m.Server.Agent("alpha"); s.Adapter != "codex" || s.Token != a.Token || a.Environment != "" {
		t.Errorf("record %+v, server %+v", s, a)
	}
}

func TestDetachLeavesNothingForALaterSeatButTheWorkspace(t *testing.T) {
	m := newMachine(t, instance.New)
	_, _, err := settings.Grant(m.Dirs, settings.Scope{Seat: "alpha"}, policy.Write, []string{m.Outside})
	must(t, err, m.attach("stub", "", ""))
	granted := func() bool {
		options, err := m.site().Sandbox(t.Context(), "alpha")
		must(t, err)
		verdict, err := sandbox.Why(options, sandbox.Question{Access: "write", Target: m.Outside})
		must(t, err)
		return verdict.Allowed
	}
	before := granted()
	m.fail(http.MethodDelete, "", http.StatusBadGateway)
	_, err = m.site().Detach(t.Context(), "alpha", false)
	wantError(t, err, "--force")
	m.Server.Intercept(nil)
	_, err = m.site().Detach(t.Context(), "alpha", false)
	must(t, err)
	if _, err := m.site().Find("alpha"); !errors.Is(err, ErrNotFound) || len(m.Server.Agent("alpha").Pods) > 0 || !m.Exists(m.Path("workspaces/alpha")) {
		t.Errorf("find: %v, server: %+v", err, m.Server.Agent("alpha"))
	}
	if must(t, m.attach("stub", "", "")); !before || granted() {
		t.Errorf("granted before: %v, and after: %v", before, granted())
	}
}
