package sandbox

import (
	"context"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy/secret"
)

const (
	maxPasted = 25 << 20
	// pasteLasts is how long an agent has to fetch an image.
	pasteLasts = 5 * time.Second
)

// clipboardReaders returns the commands that print the clipboard's image. There
// are none if the agent has no person at a display, or has the display itself.
func (s *Sandbox) clipboardReaders() (readers [][]string) {
	if s.at.Options.Seat != "" {
		return nil
	}
	for _, reader := range [][]string{
		{"WAYLAND_DISPLAY", "wl-paste", "--no-newline", "--type", "image/png"},
		{"DISPLAY", "xclip", "-selection", "clipboard", "-t", "image/png", "-o"},
	} {
		if s.at.Env.Get(reader[0]) == "" {
			continue
		} else if s.Policy().CanPass(reader[0]).Allowed {
			return nil
		}
		readers = append(readers, reader[1:])
	}
	return readers
}

// PasteImage lets the image on the user's clipboard, if there is one, through to
// the agent. Only the person's own paste key may lead here.
func (s *Sandbox) PasteImage() {
	if s.agent == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for _, argv := range s.clipboardReaders() {
		// xclip prints text whatever it is asked for, and text may be a password.
		image, _ := s.resolved.Load().Runner().Run(ctx, secret.Command{Argv: argv, MaxOutput: maxPasted})
		if !strings.HasPrefix(image, "\x89PNG\r\n\x1a\n") {
			continue
		}
		if err := s.agent.OfferImage([]byte(image)); err != nil {
			s.events.Emit(Event{Kind: Alert, Message: "the image could not be pasted: " + err.Error()})
			return
		}
		s.events.Emit(Event{Kind: Allowed, Message: "pasted an image from the clipboard"})
		paste := s.agent.pastes.Add(1)
		time.AfterFunc(pasteLasts, func() {
			if s.agent.pastes.Load() == paste {
				_ = s.agent.OfferImage(nil) // the next launch removes it too
			}
		})
		return
	}
}
