package egress

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

const (
	standIn = "stand-in-0123456789"
	realKey = "sk-made-up/Key-0123456789abcdef"
)

func testRoute(upstream string) Route {
	return Route{
		Upstream:  upstream,
		Keys:      []Key{{StandIn: standIn, Real: realKey + "\n"}, {StandIn: "second-stand-in", Real: "ollama"}},
		Endpoints: []string{"POST /v1/messages", "GET /v1/models/*"},
	}
}

func (f *fixture) serveRoute(upstream string) string {
	return httpServer(f.t, must(f.Route(testRoute(upstream))).ServeHTTP)
}

// provider returns a route to h, which is on loopback and in no rule.
func provider(t *testing.T, h http.HandlerFunc) (*fixture, string) {
	f := newFixture(t, nil)
	f.place("127.0.0.1:9000", httpServer(t, h))
	return f, f.serveRoute("http://127.0.0.1:9000/base/?tenant=1")
}

// routeRequest keeps the path exactly as it is written.
func routeRequest(addr, endpoint string, header ...string) *http.Request {
	method, uri, _ := strings.Cut(endpoint, " ")
	req := must(http.NewRequest(method, "http://"+addr, strings.NewReader("prompt "+standIn)))
	req.URL.Opaque = uri
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return req
}

func callRoute(t *testing.T, addr, endpoint string, header ...string) reply {
	t.Helper()
	return do(t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}, routeRequest(addr, endpoint, header...))
}

func TestTheProviderGetsTheRealKeyInPlaceOfTheStandIn(t *testing.T) {
	heard := make(chan string, 1)
	f, addr := provider(t, func(w http.ResponseWriter, r *http.Request) {
		heard <- fmt.Sprintln(r.Host, r.RequestURI, r.Header, string(must(io.ReadAll(r.Body))))
		hello(w, r)
	})
	equal(t, callRoute(t, addr, "POST /v1/messages?beta=true", "X-Api-Key", standIn, "Authorization", "Bearer foreign",
		"Anthropic-Beta", "b", "X-Http-Method-Override", "DELETE").body, "hello")
	got := <-heard
	contains(t, got, "127.0.0.1:9000 /base/v1/messages?tenant=1&beta=true", "X-Api-Key:["+realKey+"]", "Anthropic-Beta:[b]", "prompt "+standIn)
	lacks(t, got, "foreign", "DELETE")

	callRoute(t, addr, "GET /v1/models/m-4.5", "Authorization", "bearer second-stand-in")
	contains(t, <-heard, "/base/v1/models/m-4.5", "Authorization:[Bearer ollama]")
	events := f.drain().events
	if len(events) != 2 || !events[0].Allowed || events[0].Port != 9000 {
		t.Errorf("want an allowing event for each request, got %v", events)
	}
}

func TestALoginsTokenIsFetchedForEachRequest(t *testing.T) {
	heard := make(chan string, 1)
	f, _ := provider(t, func(w http.ResponseWriter, r *http.Request) {
		sent := r.Header.Get("X-Goog-Api-Key") + " " + r.Header.Get("Gateway-Login")
		heard <- sent
		http.Error(w, sent, http.StatusUnauthorized)
	})
	tokens := make(chan string, 2)
	tokens <- "first-token"
	tokens <- "second-token"
	close(tokens)
	r := testRoute("http://127.0.0.1:9000")
	r.Header = http.Header{"gateway-login": {"Bearer s3cret"}}
	r.Keys = []Key{{StandIn: standIn, Fetch: func(context.Context) (string, error) {
		if token, ok := <-tokens; ok {
			return token, nil
		}
		return "", errors.New("sign in again")
	}}}
	addr := httpServer(t, must(f.Route(r)).ServeHTTP)

	callRoute(t, addr, "POST /v1/files", "X-Goog-Api-Key", standIn) // spends no token
	for _, token := range []string{"first-token", "second-token"} {
		equal(t, callRoute(t, addr, "POST /v1/messages", "X-Goog-Api-Key", standIn, "Gateway-Login", "mine").body, standIn+" Bearer redacted\n")
		equal(t, <-heard, token+" Bearer s3cret")
	}
	got := callRoute(t, addr, "POST /v1/messages", "X-Goog-Api-Key", standIn)
	equal(t, got.status, http.StatusUnauthorized)
	contains(t, got.body, "sign in again")
}

func TestOtherRequestsNeverReachTheProvider(t *testing.T) {
	f, addr := provider(t, hello)
	for _, endpoint := range []string{
		"POST /v1/files", "GET /v1/messages", "POST /v1/messages/", "POST /v1/messages/batches", "POST /V1/messages",
		"POST /v1/messages/../keys", "POST /v1//messages", "POST /v1%2Fmessages", "POST /v1/%6dessages",
		"GET /v1/models/..", "GET /v1/models/%2e%2e", "GET /v1/models/..%2Fkeys", "GET /v1/models/%252e%252e",
		"GET /v1/models/..;", `GET /v1/models/a\b`, "GET /v1/models/a%3Fb", "GET /v1/models/a%00b", "GET /v1/models/a/b", "GET /v1/models/",
	} {
		if got := callRoute(t, addr, endpoint, "X-Api-Key", standIn); got.status != http.StatusForbidden {
			t.Errorf("%s: got %d", endpoint, got.status)
		}
		if seen := f.drain(); len(seen.events) != 1 || seen.events[0].Allowed || len(seen.dials) > 0 {
			t.Errorf("%s: %v", endpoint, seen)
		}
	}
	equal(t, callRoute(t, addr, "POST /v1/messages").status, http.StatusUnauthorized)
	equal(t, callRoute(t, addr, "POST /v1/messages", "X-Api-Key", standIn+"x").status, http.StatusUnauthorized)
	equal(t, callRoute(t, addr, "POST /v1/messages", "Authorization", "Basic "+standIn).status, http.StatusUnauthorized)
	equal(t, callRoute(t, addr, "HEAD /api/hello").status, http.StatusNotFound)
	equal(t, callRoute(t, addr, "GET /v1/messages", "X-Api-Key", standIn, "Connection", "Upgrade", "Upgrade", "websocket").status, http.StatusUpgradeRequired)
	seen := f.drain()
	equal(t, len(seen.events)+len(seen.dials), 0)
}

func TestTheRealKeyNeverComesBack(t *testing.T) {
	_, addr := provider(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Api-Key")
		w.Header().Set("Echo", "was "+key)
		switch r.URL.Query().Get("as") {
		case "error":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, key, " ", url.QueryEscape(key), " ", strings.ReplaceAll(key, "/", `\/`))
		case "pieces":
			for _, c := range key {
				fmt.Fprint(w, string(c))
				_ = http.NewResponseController(w).Flush()
			}
		case "gzip":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			fmt.Fprint(z, key)
			z.Close()
		case "brotli":
			w.Header().Set("Content-Encoding", "br")
		case "redirect":
			http.Redirect(w, r, "/elsewhere?key="+key, http.StatusTemporaryRedirect)
		case "garbage":
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, key+"\r\n\r\n")
			conn.Close()
		default:
			t.Errorf("a redirect was followed to %s", r.URL)
		}
	})
	for as, want := range map[string]string{
		"error": "401 " + standIn + " " + standIn + " " + standIn, "pieces": "200 " + standIn, "gzip": "200 " + standIn,
		"brotli": "502", "redirect": "follows no redirect", "garbage": "502",
	} {
		got := callRoute(t, addr, "POST /v1/messages?as="+as, "X-Api-Key", standIn, "Accept-Encoding", "br, gzip")
		contains(t, fmt.Sprint(got.status, " ", got.body), want)
		lacks(t, fmt.Sprint(got), "made-up")
	}
}

func TestAnEverydayWordAsKeyLeavesAnswersAlone(t *testing.T) {
	_, addr := provider(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("fail") {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "run ollama")
	})
	equal(t, callRoute(t, addr, "POST /v1/messages", "X-Api-Key", "second-stand-in").body, "run ollama")
	equal(t, callRoute(t, addr, "POST /v1/messages?fail", "X-Api-Key", "second-stand-in").body, "run second-stand-in")
}

func TestAStreamPassesAsItComesUntilItsHostIsDenied(t *testing.T) {
	const event = "data: sk-made\n\n"
	f, addr := provider(t, func(w http.ResponseWriter, r *http.Request) {
		must(io.ReadAll(r.Body))
		fmt.Fprint(w, event)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	resp, err := (&http.Client{Timeout: patience}).Do(routeRequest(addr, "POST /v1/messages", "X-Api-Key", standIn))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	equal(t, string(must(readBytes(resp.Body, len(event)))), event)

	f.setRules("!localhost")
	f.Recheck()
	_, err = io.ReadAll(resp.Body)
	equal(t, err, io.ErrUnexpectedEOF)
}

func TestDeniedHostsWinOverRoutes(t *testing.T) {
	for _, deny := range []string{"!a.example", "!" + publicIP, "!*"} {
		f := newFixture(t, rules(deny))
		f.site(httpServer(t, hello))
		got := callRoute(t, f.serveRoute("http://a.example"), "POST /v1/messages", "X-Api-Key", standIn)
		equal(t, got.status, http.StatusForbidden)
		contains(t, got.body, `"message":"usher: a.example:80 is blocked`, "settings.json:3:5")
		equalList(t, f.drain().dials)
	}
}

func TestARouteGivesItsKeyOnlyToATrustedCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	f := newFixture(t, nil)
	f.name("example.com", publicIP)
	f.place(publicIP+":443", server.Listener.Addr().String())
	contains(t, callRoute(t, f.serveRoute("https://example.com"), "POST /v1/messages", "X-Api-Key", standIn).body, "certificate")

	h := must(f.Route(testRoute("https://example.com"))).(*route)
	h.transport().TLSClientConfig.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	equal(t, callRoute(t, httpServer(t, h.ServeHTTP), "POST /v1/messages", "X-Api-Key", standIn).body, "HTTP/2.0")
}

func TestABadRouteIsRefusedWithoutShowingSecrets(t *testing.T) {
	f := newFixture(t, nil)
	for want, change := range map[string]func(*Route){
		"https://HOST":      func(r *Route) { r.Upstream = "member:s3cret@a.example" },
		"not valid":         func(r *Route) { r.Upstream = "https://member:s3cret/@a.example" },
		"not a host":        func(r *Route) { r.Upstream = "https:///v1" },
		"needs a key":       func(r *Route) { r.Keys = nil },
		"is empty":          func(r *Route) { r.Keys[0].StandIn = "" },
		"control character": func(r *Route) { r.Keys[0].Real = "s3cret\nX: y" },
		"NAME: VALUE":       func(r *Route) { r.Header = http.Header{"X": {"s3cret\n"}} },
		"METHOD /PATH":      func(r *Route) { r.Endpoints[0] = "/v1/messages" },
	} {
		r := testRoute("https://a.example")
		change(&r)
		_, err := f.Route(r)
		contains(t, fmt.Sprint(err), want)
		lacks(t, fmt.Sprint(err), "s3cret")
	}
}
