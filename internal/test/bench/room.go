package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

// openRoom loads the console's page of a long pod, beside that of a short one.
func openRoom(w *world, messages int) ([]row, error) {
	server, err := hub.Open(w.ctx, hub.Config{Listen: "127.0.0.1:0", DB: filepath.Join(w.root, "hub.db"), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	defer server.Close()
	owner, err := server.Owner(w.ctx, "owner")
	if err != nil {
		return nil, err
	}
	session, err := server.SignIn(w.ctx, owner.User, store.SessionToken, "", 0)
	if err != nil {
		return nil, err
	}
	database, err := store.Open(w.ctx, filepath.Join(w.root, "hub.db"), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer database.Close()
	mux := http.NewServeMux()
	server.Routes(mux)
	var pages []contender
	for _, n := range []int{messages, 100} {
		pod, err := server.CreatePod(w.ctx, owner, core.NewPod{Name: "Pod", Type: "team"})
		if err == nil {
			err = fill(w.ctx, database, pod.ID, owner.User.ID, n)
		}
		if err != nil {
			return nil, err
		}
		pages = append(pages, timed(func() error {
			request, reply := httptest.NewRequest(http.MethodGet, "/pods/"+pod.ID, nil), httptest.NewRecorder()
			request.Header.Set("Cookie", "usher_session="+session)
			if mux.ServeHTTP(reply, request); !strings.Contains(reply.Body.String(), fmt.Sprint("number ", n-1)) {
				return fmt.Errorf("the page, of status %d, lacks the last message", reply.Code)
			}
			return nil
		}))
	}
	t, err := race(w.rounds(100), pages...)
	if err != nil {
		return nil, err
	}
	return []row{compare("The page of a pod of "+count(messages, "message"), t[0].median(), "one of 100", t[1].median(), 2)}, nil
}

func fill(ctx context.Context, database *store.Store, podID, userID string, n int) error {
	return database.Write(ctx, podID, func(tx *store.Tx) error {
		for i := range n {
			tx.AddMessage(store.Message{PodID: podID, UserID: userID, Created: tx.Now, Content: fmt.Sprint("A **message** with `code`, number ", i)})
		}
		return nil
	})
}
