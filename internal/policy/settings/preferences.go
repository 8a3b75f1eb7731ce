package settings

import "strings"

// Preferences are the user's settings that grant and deny nothing.
type Preferences struct {
	NoBriefing bool
	NoPanel    bool
	PanelKey   byte // typed with Ctrl; 0 for the default
}

func (f *file) panelKey(n *node) {
	// The other letters are Backspace, Tab and Enter to a terminal, or interrupt a program.
	const usable = `abefgklnopqrstuvwxy]\^_`
	text := strings.ToLower(n.Text)
	switch key, _ := strings.CutPrefix(strings.Replace(text, "+", "-", 1), "ctrl-"); {
	case text == "off":
		f.preferences.NoPanel = true
	case key != text && len(key) == 1 && strings.Contains(usable, key):
		f.preferences.PanelKey = key[0]
	default:
		f.mistake(n, `%.40q is not a key for the panel; write "off", or "ctrl-" and one of %s`, n.Text, usable)
	}
}
