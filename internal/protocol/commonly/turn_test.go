package commonly_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *commonly.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := commonly.New(server.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestProtocolLevel(t *testing.T) {
	for _, c := range []struct {
		hub, level   string
		isHub, turns bool
	}{
		{"", "", false, false},
		{"", "2", false, false},
		{"v1", "", true, false},
		{"v2", "junk", true, false},
		{"v2", "2", true, true},
		{"v9", "7", true, true},
	} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(commonly.HubHeader, c.hub)
			w.Header().Set(commonly.ProtocolHeader, c.level)
		})
		err := client.Do(t.Context(), http.MethodGet, "/api/pods", nil, nil)
		if err != nil || client.IsHub() != c.isHub || client.HasTurns() != c.turns {
			t.Errorf("%+v: hub %v, turns %v, error %v", c, client.IsHub(), client.HasTurns(), err)
		}
	}
}

func TestAttachments(t *testing.T) {
	odd := commonly.Upload{FileName: "a.txt", OriginalName: "x|y]].txt", Size: 3, Kind: "document"}
	got := commonly.Attachments("[[upload:open " + odd.Marker() + odd.Marker() + "[[upload:b|b|big|image]] [[upload:c|c.png|9|image]]")
	odd.OriginalName = "x_y)).txt"
	if want := []commonly.Upload{odd, {FileName: "c", OriginalName: "c.png", Size: 9, Kind: "image"}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestDownloadIsBounded(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/uploads/large" {
			_, _ = w.Write(make([]byte, commonly.MaxUpload))
		}
		_, _ = w.Write([]byte{0xff})
	})
	var small bytes.Buffer
	if err := client.Download(t.Context(), "small", &small); err != nil || small.String() != "\xff" {
		t.Errorf("got %q, %v", small.String(), err)
	}
	if err := client.Download(t.Context(), "large", io.Discard); !errors.Is(err, commonly.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
