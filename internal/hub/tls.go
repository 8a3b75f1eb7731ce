package hub

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// tlsConfig returns nil if no files are named. It reads them again each
// minute, so that a renewed certificate needs no restart.
func tlsConfig(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("load the TLS certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	var mu sync.Mutex
	current, loaded := &first, time.Now()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) > time.Minute {
			loaded = time.Now()
			if fresh, err := tls.LoadX509KeyPair(certFile, keyFile); err != nil {
				log.Warn("keeping the old TLS certificate", "error", err)
			} else {
				current = &fresh
			}
		}
		return current, nil
	}}, nil
}
