// Package hub is usher's own server for seats: Commonly's routes and a web
// console, on SQLite or PostgreSQL. This package puts the parts together.
package hub

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/usher/usher/internal/hub/api"
	"github.com/usher/usher/internal/hub/console"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
)

// DefaultListen is on loopback, so that a new hub is open to this machine alone.
const DefaultListen = "127.0.0.1:7878"

// ErrDiskFull means that the database has no room for a write.
var ErrDiskFull = store.ErrFull

// DefaultDB is in usher's state directory, which no sandbox can read.
func DefaultDB(d dirs.Dirs) string { return filepath.Join(d.State, "hub", "hub.db") }

// Config says where a hub listens and keeps its data.
type Config struct {
	core.Config
	Listen          string
	DB              string // a file's path, or a postgres:// URL
	TLSCert, TLSKey string // PEM files; both or neither
	Log             *slog.Logger
}

// A Server is a hub that has its database and its port.
type Server struct {
	*core.Hub
	url      string
	log      *slog.Logger
	store    *store.Store
	lock     *flock.Flock // nil on PostgreSQL
	listener net.Listener
	tls      *tls.Config
	metrics  metrics
	admitted admission
}

// Open does all that can fail at the start. Close the server after use.
func Open(ctx context.Context, config Config) (*Server, error) {
	s := &Server{log: config.Log, admitted: newAdmission()}
	var err error
	if config.URL, err = Origin(config.URL); err != nil {
		return nil, err
	}
	if s.tls, err = tlsConfig(config.TLSCert, config.TLSKey, s.log); err != nil {
		return nil, err
	}
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", config.Listen); err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	if s.store, err = store.Open(ctx, config.DB, s.log); err != nil {
		return nil, errors.Join(err, s.listener.Close())
	}
	if err := s.lockFile(config.DB); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	// Only now, or a hub that is refused would change the tables of the one that runs.
	if err := s.store.Migrate(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.Hub = core.New(s.store, config.Config)
	s.url = cmp.Or(config.URL, s.LocalURL())
	if addr, ok := s.listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() && s.tls == nil && !strings.HasPrefix(s.url, "https:") {
		s.log.Warn("passwords and tokens will cross the network in the clear; give --tls-cert and --tls-key, or --url for a proxy that ends TLS")
	}
	return s, nil
}

// lockFile keeps a SQLite file to one hub, as two could not wake each other's polls.
func (s *Server) lockFile(db string) error {
	if store.IsURL(db) {
		return nil
	}
	file, err := filepath.EvalSymlinks(db)
	if err != nil {
		return err
	}
	s.lock = flock.New(file + ".lock")
	locked, err := s.lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another hub is using %s; stop it, or give several hubs one postgres:// database", db)
	}
	return err
}

// Origin checks an address under which users reach a hub. It may be empty.
func Origin(url string) (string, error) {
	if url == "" {
		return "", nil
	}
	client, err := commonly.New(url, "")
	if err != nil || strings.Count(client.URL(), "/") != 2 {
		return "", errors.New("--url must be http:// or https:// and a host, with no path, such as https://hub.example.com")
	}
	return client.URL(), nil
}

// PublicURL returns the address to show to users.
func (s *Server) PublicURL() string { return s.url }

// LocalURL returns the address at which this machine reaches the hub.
func (s *Server) LocalURL() string {
	host, port, _ := net.SplitHostPort(s.listener.Addr().String()) // a TCP address has both
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if s.tls != nil {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

// Routes adds all of the hub's routes to a mux.
func (s *Server) Routes(mux web.Mux) {
	api.Register(mux, s.Hub, s.log)
	console.Register(mux, s.Hub, s.log)
	mux.Handle("GET /healthz", http.HandlerFunc(s.serveHealth))
	mux.Handle("GET /api/health", http.HandlerFunc(s.serveHealth))
	mux.Handle("GET /metrics", http.HandlerFunc(s.serveMetrics))
}

// Serve answers requests until ctx ends, and then lets those under way finish.
func (s *Server) Serve(ctx context.Context) error {
	mux := http.NewServeMux()
	s.Routes(mux)
	server := &http.Server{
		Handler:           s.admitted.trackRequests(s.observe(mux)),
		ConnState:         s.admitted.trackConn,
		ConnContext:       withConn,
		TLSConfig:         s.tls,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute, // an upload; also longer than any held request
		WriteTimeout:      3 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() {
		s.sweep(ctx)
		s.Drain()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close() // nothing is left to do about it
		}
	})
	var err error
	if s.tls != nil {
		err = server.ServeTLS(s.listener, "", "")
	} else {
		err = server.Serve(s.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// sweep deletes what has expired, now and each hour until ctx ends.
func (s *Server) sweep(ctx context.Context) {
	for ctx.Err() == nil {
		err := panics.Catch(func() error { return s.deleteExpired(ctx) })
		if err != nil && ctx.Err() == nil {
			s.log.Error("could not delete what has expired", web.Cause(err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Hour):
		}
	}
}

func (s *Server) deleteExpired(ctx context.Context) error {
	return s.store.Write(ctx, "sweep", func(tx *store.Tx) error {
		tx.Sweep()
		return nil
	})
}

// Close gives up the port and the database.
func (s *Server) Close() error {
	_ = s.listener.Close() // Serve has closed it, if it ran
	if s.lock != nil {
		defer s.lock.Close()
	}
	return s.store.Close()
}
