package bwrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/usher/usher/internal/jail/remote"
)

// A port is one listener across all jails of a generations, at the same number
// in each, since commands have that number in their variables and settings.
type port struct {
	addr  net.TCPAddr
	conns chan net.Conn
	open  context.Context
	close context.CancelFunc
}

func newPort(number int) *port {
	p := &port{addr: net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: number}, conns: make(chan net.Conn)}
	p.open, p.close = context.WithCancel(context.Background())
	return p
}

func (p *port) extendTo(j *remote.Jail) error {
	l, err := j.Listen(p.addr.Port)
	if err != nil {
		return fmt.Errorf("open port %d in the jail: %w", p.addr.Port, err)
	}
	if p.addr.Port == 0 {
		p.addr.Port = l.Addr().(*net.TCPAddr).Port
	}
	go p.collect(l)
	go func() {
		select {
		case <-p.open.Done():
		case <-j.Ended():
		}
		l.Close()
	}()
	return nil
}

func (p *port) collect(l net.Listener) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(100 * time.Millisecond)
			continue
		}
		select {
		case p.conns <- conn:
		case <-p.open.Done():
			conn.Close()
		}
	}
}

func (p *port) isClosed() bool { return p.open.Err() != nil }

func (p *port) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.open.Done():
		return nil, net.ErrClosed
	}
}

func (p *port) Addr() net.Addr { return &p.addr }

func (p *port) Close() error {
	p.close()
	return nil
}
