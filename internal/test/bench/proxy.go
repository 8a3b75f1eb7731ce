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
	return w.download(fmt.Sprintf("%d MB through the proxy", megabytes), 1, megabytes*megabyte, w.rounds(9))
}

func connections(w *world, n int) ([]row, error) {
	// The larger size averages over enough connections in one round.
	return w.download(count(n, "new connection")+" through the proxy", n, 100, w.rounds(max(1, 1500/n)))
}

// download races curl in a sandbox with curl outside, over HTTP and over HTTPS.
func (w *world) download(work string, requests, size, rounds int) (rows []row, err error) {
	chunk := make([]byte, 256<<10)
	handler := http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Length", strconv.Itoa(size))
		for left := size; left > 0; left -= len(chunk) {
			if _, err := reply.Write(chunk[:min(left, len(chunk))]); err != nil {
				return
			}
		}
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	if err := writeFile(filepath.Join(w.workspace, "server.crt"), string(certificate)); err != nil {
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
		r := compare(work+", "+strings.ToUpper(scheme), t[0].median(), "direct", t[1].median(), 2)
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
	return func() (total time.Duration, err error) {
		out, err := w.output(argv...)
		if err != nil {
			return 0, err
		}
		lines := strings.Split(out, "\n")
		for _, line := range lines {
			seconds, whole := strings.CutPrefix(line, fmt.Sprintf("1 %d ", size))
			spent, err := time.ParseDuration(seconds + "s")
			if err != nil || !whole || len(lines) != requests {
				return 0, fmt.Errorf("want %d requests of one connection and %d bytes; of %d, curl reports %q", requests, size, len(lines), line)
			}
			total += spent
		}
		return total, nil
	}
}
