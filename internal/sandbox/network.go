package sandbox

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
)

// openNetwork starts the proxy and the relays for single ports.
func (s *Sandbox) openNetwork() (err error) {
	config := egress.Config{Policy: s.Policy, Report: s.reportConnection, Panic: s.ReportPanic, Env: s.at.Env}
	if !s.at.Options.Bare { // nobody could answer a server's sandbox
		s.openQueue()
		config.Ask, config.Request = s.refusedHost, s.takePetition
	}
	s.proxy, err = egress.NewProxy(s.withSecrets(config))
	if err != nil {
		return err
	}
	s.closeWith(s.proxy)
	if !s.Confined() {
		return nil
	}
	taken, err := s.openSecrets()
	if err != nil {
		return err
	}
	if err := s.openPorts(taken); err != nil {
		return err
	}
	l, err := s.jail.Listen(0)
	if err != nil {
		return fmt.Errorf("open the proxy: %w", err)
	}
	go s.proxy.Serve(l) //nolint:errcheck // it ends when the proxy is closed
	s.setEnv = append(s.setEnv, request.AddressVariable+"="+l.Addr().String())
	own := dirs.Environ(s.Policy().Environ(s.at.Env))
	for _, entry := range egress.Environ(l.Addr().String()) {
		const java = "JAVA_TOOL_OPTIONS" // the only one that holds more than the proxy
		if options := own.Get(java); options != "" && strings.HasPrefix(entry, java+"=") {
			entry += " " + options
		}
		s.setEnv = append(s.setEnv, entry)
	}
	return nil
}

func (s *Sandbox) reportConnection(e egress.Event) {
	event := Event{Kind: Denied, Host: e.Host, Port: e.Port, Hint: e.Hint}
	target := policy.HostPattern{Host: e.Host, Port: e.Port}.String()
	if event.Message = "refused a connection to " + target + ": " + e.Reason; e.Allowed {
		event.Kind, event.Message, event.Hint = Allowed, "connected to "+target+": "+e.Reason, ""
	}
	if e.Allowed && e.Secret != "" {
		event.Secret, event.Message = e.Secret, "sent the secret "+e.Secret+" to "+target+": "+e.Reason
	}
	event.Message, event.Push = cmp.Or(e.Message, event.Message), e.Push
	s.events.Emit(event)
}

// Serve runs a handler outside the jail until the sandbox closes, and returns
// the loopback URL at which commands inside reach it.
func (s *Sandbox) Serve(handler http.Handler) (string, error) {
	l, err := s.jail.Listen(0)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: s.guard(handler), ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: log.New(io.Discard, "", 0)}
	go server.Serve(netutil.LimitListener(l, maxServed)) //nolint:errcheck // it ends when the server is closed
	s.closeWith(server)
	return "http://" + l.Addr().String(), nil
}

// guard logs a panic, which the server would recover from in silence.
func (s *Sandbox) guard(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer panics.Recover(func(bug *panics.Error) {
			if bug.Value != http.ErrAbortHandler.Error() {
				s.ReportPanic(bug)
			}
			panic(http.ErrAbortHandler)
		})
		handler.ServeHTTP(w, r)
	})
}

// maxServed bounds the connections to each handler.
const maxServed = 256

// HTTPClient returns a client, for use outside the jail, that reaches only
// what the policy allows.
func (s *Sandbox) HTTPClient() *http.Client {
	if !s.Confined() {
		return &http.Client{}
	}
	return &http.Client{Transport: s.proxy.Transport()}
}
