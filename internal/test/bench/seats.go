package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
)

func idleSeats(w *world, seats int) ([]row, error) {
	// In a shorter time, not every seat would renew its poll.
	window := commonly.HubMaxWait
	if w.quick {
		window = 100 * time.Millisecond
	}
	return w.withFleet(seats, false, func(f *fleet) ([]row, error) {
		before, err := processTime(f.daemonProc())
		if err != nil {
			return nil, err
		}
		time.Sleep(window)
		after, timeErr := processTime(f.daemonProc())
		used, memoryErr := processMemory(f.daemonProc())
		percent := 100 * float64(after-before) / float64(window)
		r := row{
			work:  "The daemon with " + count(seats, "idle stub seat"),
			usher: fmt.Sprintf("%s, %.2f%% of a core", used, percent), target: "under 100 MB and 2%", met: used < 100*megabyte && percent < 2,
		}
		return []row{r.costing(after-before, used)}, errors.Join(timeErr, memoryErr, f.allIdle(seats))
	})
}

func mentions(w *world, seats int) ([]row, error) { return w.mention(seats, false, "no jail") }

func jailedMentions(w *world, seats int) ([]row, error) {
	return w.mention(seats, true, "a jail for each turn")
}

func (w *world) mention(seats int, jailed bool, kind string) ([]row, error) {
	return w.withFleet(seats, jailed, func(f *fleet) ([]row, error) {
		sent := 0
		post := func(pod, text string) error {
			return f.owner.Do(f.ctx, http.MethodPost, "/api/messages/"+pod, commonly.Post{Content: text}, nil)
		}
		mention := func() error {
			sent++
			pod, text := f.pods[sent%seats/seatsPerPod], fmt.Sprintf("@%s ping %d", seatName(sent%seats), sent)
			if err := post(pod, text); err != nil {
				return err
			}
			return f.awaitReply(pod, text)
		}
		plain := func() error { return post(f.pods[0], "for no seat") }
		t, err := race(w.rounds(100), afterPause(timed(mention)), afterPause(timed(plain)))
		if err != nil {
			return nil, err
		}
		used, err := processMemory(f.daemonProc())
		p95 := t[0].percentile(95)
		r := compare(fmt.Sprintf("Mention to stub reply, %s, %s, p95", count(seats, "seat"), kind), p95, "a plain post", t[1].median(), 10)
		if jailed { // a model's turn takes a hundred times as long
			r.target, r.met = "", true
		}
		return []row{r.costing(p95, used)}, err
	})
}

// afterPause lets the last turn finish, whose clean-up would slow what follows.
func afterPause(c contender) contender {
	return func() (time.Duration, error) {
		time.Sleep(25 * time.Millisecond)
		return c()
	}
}

// awaitReply polls, so the time that it gives is a little too long.
func (f *fleet) awaitReply(pod, text string) error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		list, err := f.messages(pod, 1)
		if err != nil || slices.ContainsFunc(list, func(m commonly.Message) bool { return m.IsBot && strings.HasSuffix(m.Content, text) }) {
			return err
		}
	}
	return fmt.Errorf("no reply to %q", text)
}
