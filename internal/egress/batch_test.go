package egress

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

func TestBatchedWritesArriveWholeAndInOrder(t *testing.T) {
	near, far := net.Pipe()
	want := make([]byte, 8*maxBatch)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	go func() {
		conn, sizes := newBatchConn(near), rand.New(rand.NewPCG(1, 1))
		for rest := want; len(rest) > 0; {
			n, err := conn.Write(rest[:min(len(rest), 1+sizes.IntN(3*smallWrite))])
			if rest = rest[n:]; err != nil {
				break
			}
		}
		_ = conn.SetWriteDeadline(time.Now()) // as TLS does
		conn.Close()
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes of %d, or other ones: %v", len(got), len(want), err)
	}
}
