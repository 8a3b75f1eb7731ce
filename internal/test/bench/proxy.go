package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func transfer(w *world, megabytes int) ([]row, error) {
	return w.download(fmt.Sprintf("%d MB through the proxy", megabytes), 1, megabytes*megabyte, w.rounds(9), 2)
}

func connections(w *world, n int) ([]row, error) {
	// The larger size averages over enough connections in one round.
	return w.download(count(n, "new connection")+" through the proxy", n, 100, w.rounds(max(1, 1500/n)), 2)
}

// zeros answers every request with so many bytes.
func zeros(size int) http.Handler {
	chunk := make([]byte, 256<<10)
	return http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Length", strconv.Itoa(size))
		for left := size; left > 0; left -= len(chunk) {
			if _, err := reply.Write(chunk[:min(left, len(chunk))]); err != nil {
				return
			}
		}
	})
}

func (w *world) writeCertificate(server *httptest.Server) (string, error) {
	path := filepath.Join(w.workspace, "server.crt")
	return path, writeFile(path, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

// serverName is in the certificate of a test server. isolate leads it to loopback.
const serverName = "bench.example.com"

func byName(server *httptest.Server) string {
	return strings.Replace(server.URL, "127.0.0.1", serverName, 1)
}

// download races curl in a sandbox with curl outside, over HTTP and over HTTPS.
func (w *world) download(work string, requests, size, rounds int, most float64) (rows []row, err error) {
	handler := zeros(size)
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	if _, err := w.writeCertificate(secure); err != nil {
		return nil, err
	}
	for _, server := range []*httptest.Server{plain, secure} {
		scheme, address, _ := strings.Cut(server.URL, "://")
		var t []samples
		used, err := w.inSandbox([]string{"--allow-host", address}, func(inside prefix) (err error) {
			if err = w.checkConfining(inside); err == nil {
				t, err = race(rounds, w.curl(inside, server.URL, requests, size), w.curl(nil, server.URL, requests, size))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		r := compare(work+", "+strings.ToUpper(scheme), t[0].median(), "direct", t[1].median(), most)
		rows = append(rows, r.costing(t[0].median(), used))
	}
	return rows, nil
}

// curl makes each request on a new connection. The time is curl's own, so its
// start does not count.
func (w *world) curl(p prefix, url string, requests, size int) contender {
	argv := p.with("curl", "--silent", "--show-error", "--fail", "--cacert", "server.crt", "--no-sessionid",
		"--noproxy", "", // a sandbox exempts loopback from its proxy
		"--header", "Connection: close", "--output", "/dev/null",
		"--write-out", `%{num_connects} %{size_download} %{time_total}\n`, fmt.Sprintf("%s/[1-%d]", url, requests))
	return w.sumTimes(argv, requests, fmt.Sprintf("1 %d ", size))
}

// sumTimes runs a command that prints so many lines, each a start and then seconds.
func (w *world) sumTimes(argv []string, count int, start string) contender {
	return func() (total time.Duration, err error) {
		out, err := w.output(argv...)
		if err != nil {
			return 0, err
		}
		lines := strings.Split(out, "\n")
		for _, line := range lines {
			text, whole := strings.CutPrefix(line, start)
			seconds, err := strconv.ParseFloat(text, 64)
			if err != nil || !whole || len(lines) != count {
				return 0, fmt.Errorf("want %d lines that start with %q; of %d, one is %q", count, start, len(lines), line)
			}
			total += time.Duration(seconds * float64(time.Second))
		}
		return total, nil
	}
}

// transferByName races curl without its proxy. Inside, /etc/hosts is hidden, so
// the name goes to usher's resolver.
func transferByName(w *world, _ int) ([]row, error) {
	megabytes := w.rounds(200)
	server := httptest.NewServer(zeros(megabytes * megabyte))
	defer server.Close()
	url := byName(server)
	client := func(p prefix) contender {
		return w.sumTimes(p.with("curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--output", "/dev/null",
			"--write-out", `%{size_download} %{time_total}`, url), 1, fmt.Sprintf("%d ", megabytes*megabyte))
	}
	var t []samples
	_, err := w.inSandbox([]string{"--hide", "/etc/hosts", "--allow-host", serverName, "--allow-host", server.Listener.Addr().String()}, func(inside prefix) (err error) {
		if err = w.checkConfining(inside); err == nil {
			t, err = race(w.rounds(15), client(inside), client(nil))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return []row{compare(fmt.Sprintf("%d MB by name, with no proxy variable", megabytes), t[0].median(), "direct", t[1].median(), 1.3)}, nil
}
