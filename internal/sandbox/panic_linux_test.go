package sandbox_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
)

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("in the parser") }

func TestAPanicCostsOneCommandOrRequestAndIsLogged(t *testing.T) {
	sb, w := open(t, sandbox.Options{})
	process, err := sb.Start(t.Context(), sandbox.Command{Argv: []string{"echo"}, Stdout: panickingWriter{}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := process.Wait(); !errors.As(err, new(*panics.Error)) {
		t.Errorf("the command ended with %v", err)
	}
	url, err := sb.Serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("in the handler") }))
	if err != nil {
		t.Fatal(err)
	}
	if result := run(t, sb, sandbox.Command{}, "! curl -s --noproxy '*' "+url); result.Code != 0 {
		t.Errorf("%+v", result)
	}
	d, _ := dirs.Find(w.Env())
	logged, err := sandbox.ReadLog(d, sb.Name())
	for _, want := range []string{"in the parser", "in the handler"} {
		if !slices.ContainsFunc(logged, func(e sandbox.Event) bool {
			return strings.Contains(e.Message, want) && strings.Contains(e.Stack, "panic_linux_test.go")
		}) {
			t.Errorf("the log lacks %q: %v, %v", want, logged, err)
		}
	}
}

func TestAHintInASeatNamesTheSeat(t *testing.T) {
	sb, _ := open(t, sandbox.Options{Seat: "alpha"})
	contains(t, string(run(t, sb, sandbox.Command{}, "curl -s http://api.example/").Stdout), "usher allow-host api.example:80 --seat alpha")
}
