package egress

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/reexec"
)

// Connect is ssh's ProxyCommand inside the jail. Given HOST and PORT, it joins
// its standard input and output to that server through the proxy.
const Connect reexec.Helper = "connect"

func init() {
	Connect.Handle(func(args []string) int {
		if err := connectStdio(args, os.Environ(), os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, "usher:", err)
			return 1
		}
		return 0
	})
}

func connectStdio(args []string, env dirs.Environ, stdin io.Reader, stdout io.Writer) error {
	if len(args) != 2 {
		return fmt.Errorf("usage: usher %s HOST PORT", Connect.Arg())
	}
	t, err := newTarget(args[0], args[1])
	if err != nil {
		return err
	}
	// Seen from inside, the sandbox's proxy is the one in the variables.
	via := readUpstreams(env).https
	if via == nil || via.err != nil || via.scheme != "http" {
		return errors.New("HTTPS_PROXY does not name the sandbox's proxy; run this in a sandbox, and leave that variable as it is")
	}
	conn, err := net.DialTimeout("tcp", via.server.String(), connectTimeout)
	if err != nil {
		return fmt.Errorf("reaching the sandbox's proxy: %w", err)
	}
	defer conn.Close()
	status, header, err := requestTunnel(conn, t, make(http.Header))
	if err == nil && status != http.StatusOK {
		if err := proxyError(header); err != nil {
			return err
		}
		err = upstreamError(status)
	}
	if err != nil {
		return fmt.Errorf("the sandbox's proxy: %w", err)
	}
	go func() {
		_, _ = io.Copy(conn, stdin) // a broken connection shows in the other direction
		closeWrite(conn)
	}()
	if _, err := io.Copy(stdout, conn); err != nil {
		return fmt.Errorf("the connection to %s was cut: %w", t, err)
	}
	return nil
}

// AskMethod asks the proxy whether it would let a request through: the answer
// is 204 or 403. Nothing is looked up, dialled or reported, so usher verify can
// try a rule without a packet leaving the machine.
const AskMethod = "USHER-ASK"

func (p *Proxy) answer(client *bufConn, t target) *failure {
	if d := p.decide(t); !d.Allowed {
		return blocked(t, d.Reason, d.Hint)
	}
	client.closeWith([]byte("HTTP/1.1 204 " + http.StatusText(http.StatusNoContent) + "\r\nConnection: close\r\n\r\n"))
	return nil
}
