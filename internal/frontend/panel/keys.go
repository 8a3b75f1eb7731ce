package panel

import (
	"fmt"
	"strings"
)

const (
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// A hotkey is a character that is typed with Ctrl.
type hotkey byte

// pasteKey is the one with which agents paste an image.
const pasteKey hotkey = 'v'

func (k hotkey) String() string { return fmt.Sprintf("Ctrl-%s", strings.ToUpper(string(rune(k)))) }

// matches reports whether a token is about the key, in any keyboard protocol,
// and whether that is a press and not a repeat or a release.
func (k hotkey) matches(t token) (is, pressed bool) {
	const ctrl, locks = 4, 64 | 128
	private, params, final := t.csi()
	onlyCtrl := (numberAt(params, 1, 1)-1)&^locks == ctrl
	switch {
	case len(t) == 1:
		return t[0] == byte(k)&0x1f, true
	case private != "" || !onlyCtrl:
		return false, false
	case final == '~': // xterm's modifyOtherKeys
		return numberAt(params, 0, 0) == 27 && numberAt(params, 2, 0) == int(k), true
	case final == 'u': // kitty's
		_, modifiers, _ := strings.Cut(params, ";")
		modifiers, _, _ = strings.Cut(modifiers, ";")
		_, event, _ := strings.Cut(modifiers, ":")
		return numberAt(params, 0, 0) == int(k), event == "" || event == "1"
	}
	return false, false
}

// isReply reports whether a token of input is the terminal's answer to a query.
func isReply(t token) bool {
	private, _, final := t.csi()
	return t.isString() || final != 0 && (private == "?" || private == ">" || strings.IndexByte("Rcnty", final) >= 0)
}

// A key is what the person did.
type key struct {
	name string // "up", "enter" and so on; "" for text
	text string
	// alone is false for text that was pasted, or came in one read with more.
	// Such text can be part of a command, and never answers a request.
	alone bool
}

// A keyboard turns input into keys.
type keyboard struct {
	scanner
	hotkey  hotkey
	pasting bool
	ss3     bool   // the next letter names an arrow
	replies []byte // for the program, which may be waiting for them
}

const maxReplies = 64 << 10

func (k *keyboard) keys(input []byte) (keys []key) {
	whole := len(k.partial) == 0
	k.scan(input, func(t token) {
		is, pressed := k.hotkey.matches(t)
		afterSS3 := k.ss3
		k.ss3 = string(t) == "\x1bO"
		switch {
		case string(t) == pasteStart || string(t) == pasteEnd:
			k.pasting = string(t) == pasteStart
		case k.pasting && t[0] < ' ':
		case isReply(t):
			if len(k.replies) < maxReplies {
				k.replies = append(k.replies, t...)
			}
		case is && pressed:
			keys = append(keys, key{name: "hotkey"})
		case afterSS3:
			keys = append(keys, key{name: keyName("\x1b[" + string(t))})
		case t[0] < ' ' || t[0] == 0x7f:
			keys = append(keys, key{name: keyName(string(t))})
		default:
			keys = append(keys, key{text: string(t), alone: whole && !k.pasting && len(input) == 1})
		}
	})
	return keys
}

// idle says that no input has come for a moment, so an escape was a key.
func (k *keyboard) idle() []key {
	if string(k.partial) != "\x1b" {
		return nil
	}
	k.partial = nil
	return []key{{name: "escape"}}
}

func keyName(sequence string) string {
	return map[string]string{
		"\r": "enter", "\n": "enter", "\t": "tab", "\x7f": "backspace", "\b": "backspace", "\x15": "clear", "\x17": "word",
		"\x03": "escape", "\x04": "escape", "\x1b[A": "up", "\x1b[B": "down", "\x1b[5~": "page up", "\x1b[6~": "page down",
	}[sequence]
}
