package conversation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/sys/rawjson"
)

// Pi returns pi's format.
func Pi() *Format {
	dashes := strings.NewReplacer("/", "-", `\`, "-", ":", "-")
	return &Format{
		Dir: func(workspace string) string {
			return "sessions/--" + dashes.Replace(strings.TrimPrefix(workspace, "/")) + "--"
		},
		Resume: []string{"pi", "--session"}, rewrite: rewritePi,
		resumeWords: []string{"--session", "--resume", "-r", "--continue", "-c", "--fork", "--export"},
	}
}

type piLine struct {
	Type    string     `json:"type"`
	Version int        `json:"version,omitempty"`
	ID      string     `json:"id"`
	Parent  *string    `json:"parentId"`
	Time    time.Time  `json:"timestamp"`
	Cwd     string     `json:"cwd,omitempty"`
	Message *piMessage `json:"message,omitempty"`
}

type piMessage struct {
	Role    string  `json:"role"`
	Content content `json:"content"`
	Time    int64   `json:"timestamp"`

	API      string   `json:"api,omitempty"`
	Provider string   `json:"provider,omitempty"`
	Model    string   `json:"model,omitempty"`
	Stop     string   `json:"stopReason,omitempty"`
	Usage    *piUsage `json:"usage,omitempty"`

	CallID string `json:"toolCallId,omitempty"`
	Tool   string `json:"toolName,omitempty"`
	Failed bool   `json:"isError,omitempty"`
}

type piUsage struct {
	piAmounts
	Tokens float64 `json:"totalTokens"`
	Cost   struct {
		piAmounts
		Total float64 `json:"total"`
	} `json:"cost"`
}

type piAmounts struct {
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	CacheRead  float64 `json:"cacheRead"`
	CacheWrite float64 `json:"cacheWrite"`
}

func rewritePi(lines [][]byte, c *Copy) error {
	const version = 3
	var links []link
	var last string
	for _, text := range lines {
		var l piLine
		switch {
		case json.Unmarshal(text, &l) != nil:
		case l.Type == "session" && l.Version != version:
			return fmt.Errorf("it is in version %d of pi's format, and usher reads version %d; update both", l.Version, version)
		default:
			links, last = append(links, link{l.ID, *cmp.Or(l.Parent, new("")), text}), l.ID
		}
	}
	c.name = c.modified.UTC().Format("2006-01-02T15-04-05-000Z_") + c.ID + extension
	c.add(rawjson.Encode(piLine{Type: "session", Version: version, ID: c.ID, Time: c.modified.UTC(), Cwd: c.workspace}))
	var parent *string
	for _, text := range lineage(links, last) {
		var l piLine
		_ = json.Unmarshal(text, &l) // it was read above
		m := l.Message
		if l.Type != "message" || m == nil || !slices.Contains([]string{"user", "assistant", "toolResult"}, m.Role) {
			continue
		}
		m.Content = c.keep(strings.Replace(m.Role, "toolResult", "result", 1), m.Content)
		for _, field := range []*string{&m.API, &m.Provider, &m.Model, &m.Stop, &m.CallID, &m.Tool} {
			*field = word(*field)
		}
		id := newID()[:8]
		c.add(rawjson.Encode(piLine{Type: "message", ID: id, Parent: parent, Time: l.Time, Message: m}))
		parent = &id
	}
	return nil
}
