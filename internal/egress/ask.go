package egress

import "net/http"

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
