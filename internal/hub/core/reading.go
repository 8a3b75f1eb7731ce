package core

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/usher/usher/internal/hub/store"
)

// Unread returns the calling person's pods with what is new in each, and the
// public ones that they could read as well.
func (h *Hub) Unread(ctx context.Context, c Caller) (mine []store.Unread, public []store.Pod, err error) {
	err = h.store.Read(ctx, func(tx *store.Tx) error {
		mine, public = tx.UnreadBy(c.User.ID), tx.OtherPublicPods(c.User.ID, maxPublicList)
		return nil
	})
	return mine, public, err
}

// MarkRead records that the caller has seen a pod up to a message.
func (h *Hub) MarkRead(ctx context.Context, c Caller, podID string, messageID int64) error {
	return h.store.Lease(ctx, c.checked(func(tx *store.Tx) error {
		tx.MarkRead(podID, c.User.ID, min(messageID, tx.LastMessageID(podID)))
		return nil
	}))
}

// SearchWindow is how many of the hub's messages one search goes through.
const SearchWindow = 250_000

// A Query asks for the messages that hold all of its words, in any case.
type Query struct {
	Text     string
	PodID    string // empty for all of the caller's pods
	BeforeID int64  // 0 to start with the newest
	Limit    int
}

// Found is a page of a search, newest first.
type Found struct {
	Messages []store.Message
	Words    *regexp.Regexp // matches any of them
	Next     int64          // the BeforeID that goes on; 0 at the end
}

// Search runs a query.
func (h *Hub) Search(ctx context.Context, c Caller, q Query) (Found, error) {
	const batch, maxBatches = 200, 10
	if err := line("search", q.Text, 200); err != nil {
		return Found{}, err
	}
	words := strings.Fields(q.Text)
	var quoted []string
	var each []*regexp.Regexp
	for _, word := range words {
		quoted = append(quoted, regexp.QuoteMeta(word))
		each = append(each, regexp.MustCompile("(?i)"+regexp.QuoteMeta(word)))
	}
	longest := slices.MaxFunc(words, func(a, b string) int { return len(a) - len(b) })
	return read(ctx, h, func(tx *store.Tx) (f Found, err error) {
		if q.PodID != "" {
			if _, err := readablePod(tx, c, q.PodID); err != nil {
				return f, err
			}
		}
		if q.BeforeID <= 0 {
			q.BeforeID = math.MaxInt64
		}
		f.Words, f.Next = regexp.MustCompile("(?i)"+strings.Join(quoted, "|")), min(q.BeforeID, tx.NextMessageID())
		from := max(f.Next-SearchWindow, 0)
		for range maxBatches {
			candidates := tx.Search(store.Search{PodID: q.PodID, UserID: c.User.ID, Pattern: likePattern(longest), FromID: from, BeforeID: f.Next, Limit: batch})
			for _, m := range candidates {
				if !slices.ContainsFunc(each, func(word *regexp.Regexp) bool { return !word.MatchString(m.Content) }) {
					if len(f.Messages) == q.Limit {
						return f, nil
					}
					f.Messages = append(f.Messages, m)
				}
				f.Next = m.ID
			}
			if len(candidates) < batch {
				f.Next = from
				break
			}
		}
		return f, nil
	})
}

// likePattern matches at least what holds the word. The two databases fold
// case alike only in ASCII, so other letters match any character.
func likePattern(word string) string {
	return "%" + strings.Map(func(r rune) rune {
		if r == '%' || r == '\\' || r >= utf8.RuneSelf && unicode.SimpleFold(r) != r {
			return '_'
		}
		return unicode.ToLower(r)
	}, word) + "%"
}
