package console

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

const pageOfResults = 30

// A result is a found message: the text around its first match, in stretches.
type result struct {
	store.Message
	Pod       string
	Stretches []stretch
}

type stretch struct {
	Text    string
	Matches bool
}

func searchPage(r *request) (view, error) {
	query := r.URL.Query()
	data := struct {
		Text, Pod, Older string
		Results          []result
	}{Text: strings.TrimSpace(query.Get("q")), Pod: query.Get("pod")}
	if data.Text == "" {
		return view{Template: "search", Title: "Search", Here: "/search", Data: data}, nil
	}
	found, err := r.hub.Search(r.Context(), r.caller, core.Query{Text: data.Text, PodID: data.Pod, BeforeID: r.number("before"), Limit: pageOfResults})
	if err != nil {
		return view{}, err
	}
	mine, public, err := r.hub.PodNames(r.Context(), r.caller)
	names := make(map[string]string)
	for _, p := range append(mine, public...) {
		names[p.ID] = p.Name
	}
	for _, m := range found.Messages {
		data.Results = append(data.Results, result{m, names[m.PodID], around(m.Content, found.Words)})
	}
	if found.Next != 0 {
		query.Set("before", strconv.FormatInt(found.Next, 10))
		data.Older = "/search?" + query.Encode()
	}
	return view{Template: "search", Title: "Search", Here: "/search", Data: data}, err
}

func around(text string, words *regexp.Regexp) (all []stretch) {
	const before, after = 80, 240
	first := append(words.FindStringIndex(text), 0)[0]
	if from := first - before; from > 0 {
		text, first = "…"+text[from:], before
	}
	if len(text) > first+after {
		text = text[:first+after] + "…"
	}
	text = strings.ToValidUTF8(text, "")
	at := 0
	for _, match := range words.FindAllStringIndex(text, -1) {
		all, at = append(all, stretch{Text: text[at:match[0]]}, stretch{text[match[0]:match[1]], true}), match[1]
	}
	return append(all, stretch{Text: text[at:]})
}
