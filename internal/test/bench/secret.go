package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

const benchSecret = "made-up-secret-0123456789"

// secretTraffic races curl with a stand-in against curl with the value.
func secretTraffic(w *world, _ int) (rows []row, err error) {
	megabytes, requests := 200, 500
	if w.quick {
		megabytes, requests = 1, 2
	}
	for _, job := range []struct {
		work, flags    string
		requests, size int
	}{
		{fmt.Sprintf("%d MB from a host with a secret", megabytes), "", 1, megabytes * megabyte},
		{count(requests, "new connection") + " to a host with a secret", `--no-sessionid --header "Connection: close"`, requests, 100},
		{count(requests, "request") + " to it on one connection", "", requests, 100},
	} {
		t, err := w.withSecret(zeros(job.size), func(p prefix, url string) contender {
			return w.fetch(p, job.flags, fmt.Sprintf("%s/[1-%d]", url, job.requests), job.requests, job.size)
		})
		if err != nil {
			return nil, err
		}
		rows = append(rows, compare(job.work, t[0].median(), "direct", t[1].median(), 1.5))
	}
	// The stream's first event comes at once, and its end much later.
	stream := http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(reply, "data: first\n\n")
		_ = http.NewResponseController(reply).Flush()
		time.Sleep(streamPause)
	})
	t, err := w.withSecret(stream, w.firstLine)
	if err != nil {
		return nil, err
	}
	return append(rows, compare("The first event of a stream with a secret, with curl's start", t[0].median(), "direct", t[1].median(), 1.5)), nil
}

const streamPause = 300 * time.Millisecond

// withSecret races a client inside and outside, against a server that wants the secret.
func (w *world) withSecret(handler http.Handler, client func(p prefix, url string) contender) (t []samples, err error) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+benchSecret {
			reply.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(reply, r)
	}))
	defer server.Close()
	authority, err := w.writeCertificate(server)
	if err != nil {
		return nil, err
	}
	w.env = append(w.env, "TOKEN="+benchSecret, "CURL_CA_BUNDLE="+authority)
	url := byName(server)
	_, err = w.inSandbox([]string{"--secret", "TOKEN=" + strings.TrimPrefix(url, "https://")}, func(inside prefix) (err error) {
		if err = w.checkConfining(inside); err == nil {
			t, err = race(w.rounds(5), client(inside, url), client(nil, url))
		}
		return err
	})
	return t, err
}

const curlWithToken = `curl --silent --show-error --fail --header "Authorization: Bearer $TOKEN"`

func (w *world) fetch(p prefix, flags, url string, requests, size int) contender {
	argv := p.with("sh", "-c", curlWithToken+" "+flags+` --output /dev/null --write-out '%{size_download} %{time_total}\n' "$0"`, url)
	return w.sumTimes(argv, requests, fmt.Sprintf("%d ", size))
}

func (w *world) firstLine(p prefix, url string) contender {
	script := `began=$(date +%s%N); ` + curlWithToken + ` --no-buffer "$0" | { read -r line; echo "$line $(($(date +%s%N) - began))e-9"; cat >/dev/null; }`
	return w.sumTimes(p.with("sh", "-c", script, url), 1, "data: first ")
}
