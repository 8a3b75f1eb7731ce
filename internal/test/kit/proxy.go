package kit

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

// Proxy returns the URL of a proxy that leads every tunnel to one address.
func Proxy(t testing.TB, address string) string {
	server := httptest.NewServer(tunnelTo(address))
	t.Cleanup(server.Close)
	return server.URL
}

func tunnelTo(address string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.Error(w, "only CONNECT", http.StatusMethodNotAllowed)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, buffered.Reader)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
}
