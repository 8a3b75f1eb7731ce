package github

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// narrowing lists the search qualifiers that can only leave results out.
var narrowing = []string{
	"assignee", "author", "base", "closed", "commenter", "created", "draft", "head", "in", "involves", "is", "label", "mentions",
	"merged", "milestone", "no", "review", "review-requested", "reviewed-by", "sort", "state", "status", "type", "updated",
}

// checkSearch allows a search that is held to one allowed repository. GitHub's
// search language has no published grammar, so only its plainest part passes:
// words and narrowing qualifiers, all of which must hold.
func (f *filter) checkSearch(kind, text string) error {
	unclear := fmt.Errorf("the search %.200q may reach beyond %s; use plain words and qualifiers such as author: and label:, without OR or NOT", text, f.names())
	if kind != "ISSUE" && kind != "ISSUE_ADVANCED" {
		return unclear
	}
	var repositories []string
	depth := 0
	for _, term := range splitTerms(text) {
		key, value, qualified := strings.Cut(term, ":")
		switch {
		case term == "(":
			depth++
		case term == ")" && depth > 0:
			depth--
		case depth == 0 && key == "repo" && plainWords(value):
			repositories = append(repositories, value)
		case qualified && slices.Contains(narrowing, strings.TrimPrefix(key, "-")) && plainWords(value):
		case !qualified && plainWords(term) && !slices.Contains([]string{"OR", "NOT", "-"}, strings.ToUpper(term)):
		default:
			return unclear
		}
	}
	if len(repositories) != 1 || depth != 0 {
		return unclear
	}
	owner, name, _ := strings.Cut(repositories[0], "/")
	return f.checkName(owner, name)
}

// splitTerms splits at the spaces that are not between quotes.
func splitTerms(text string) []string {
	quoted := false
	var terms []string
	start := 0
	for i, r := range text + " " {
		quoted = quoted != (r == '"')
		if r == ' ' && (!quoted || i == len(text)) {
			terms = append(terms, text[start:i])
			start = i + 1
		}
	}
	return slices.DeleteFunc(terms, func(term string) bool { return term == "" })
}

// plainWords reports whether a value, quoted or not, is free of operators.
func plainWords(value string) bool {
	if len(value) > 2 && value[0] == '"' && value[len(value)-1] == '"' {
		value = value[1 : len(value)-1]
	}
	return value != "" && !strings.ContainsFunc(value, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" -_./@#<>=[]", r)
	})
}
