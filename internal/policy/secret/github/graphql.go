package github

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/formatter"
	"github.com/vektah/gqlparser/v2/parser"
)

const (
	maxBody   = 1 << 20
	maxTokens = 10_000
	// maxLookups bounds the ids in one query, as each costs a request.
	maxLookups = 4
)

// An envelope is the body of a GraphQL request.
type envelope struct {
	Query     string                     `json:"query"`
	Variables map[string]json.RawMessage `json:"variables,omitempty"`
}

// A query is one request under examination.
type query struct {
	*filter
	request   *http.Request
	document  *ast.QueryDocument
	variables map[string]json.RawMessage
	spread    map[spread]bool
	lookups   int
	proposals []string // the pull requests that it opens
}

// A spread is a fragment as used on one kind of object.
type spread struct{ fragment, kind string }

// checkGraphQL writes the request anew from what it has parsed and checked. So
// a repeated key or an odd escape cannot mean something else to GitHub.
func (f *filter) checkGraphQL(r *http.Request) (*http.Request, error) {
	var sent envelope
	if err := json.NewDecoder(io.LimitReader(r.Body, maxBody)).Decode(&sent); err != nil {
		return nil, fmt.Errorf("its body is not one JSON query of at most 1 MiB: %w", err)
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: sent.Query}, maxTokens)
	if err != nil {
		return nil, fmt.Errorf("its query cannot be read: %w", err)
	}
	if len(document.Operations) != 1 {
		return nil, errors.New("a request must hold exactly one operation")
	}
	q := &query{filter: f, request: r, document: document, variables: sent.Variables, spread: map[spread]bool{}}
	operation := document.Operations[0]
	if err := q.walk(string(operation.Operation), operation.SelectionSet); err != nil {
		return nil, err
	}
	// Of two fragments with one name, only the first was checked.
	checked := &ast.QueryDocument{Operations: document.Operations}
	for use := range q.spread {
		if checked.Fragments.ForName(use.fragment) == nil {
			checked.Fragments = append(checked.Fragments, document.Fragments.ForName(use.fragment))
		}
	}
	var text strings.Builder
	formatter.NewFormatter(&text, formatter.WithIndent(""), formatter.WithoutDescription()).FormatQueryDocument(checked)
	out, err := f.graphQLRequest(r, envelope{text.String(), q.variables}, "Accept", "Accept-Encoding", "GraphQL-Features")
	if err == nil && len(q.proposals) > 0 {
		secret.OutsideOf(r.Context()).Log(secret.Entry{Allowed: true, Message: "asked GitHub for a pull request from " + strings.Join(q.proposals, ", ")})
	}
	return out, err
}

func (f *filter) graphQLRequest(r *http.Request, body envelope, headers ...string) (*http.Request, error) {
	data, err := json.Marshal(body)
	path, _ := f.paths()
	out := secret.NewRequest(r, http.MethodPost, path, "", headers...)
	out.Header.Set("Content-Type", "application/json")
	secret.SetBody(out, data)
	return out, err
}

// walk checks all that could be selected, whatever its alias or directives say.
func (q *query) walk(kind string, selections ast.SelectionSet) (err error) {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			err = q.walkField(kind, s)
		case *ast.InlineFragment:
			err = q.walk(narrow(kind, s.TypeCondition), s.SelectionSet)
		case *ast.FragmentSpread:
			fragment := q.document.Fragments.ForName(s.Name)
			if fragment == nil {
				return fmt.Errorf("the fragment %.100s is not defined", s.Name)
			}
			if use := (spread{s.Name, kind}); !q.spread[use] {
				q.spread[use] = true
				err = q.walk(narrow(kind, fragment.TypeCondition), fragment.SelectionSet)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q *query) walkField(kind string, field *ast.Field) error {
	next, listed := lookup(kind, field.Name)
	if !listed {
		return fmt.Errorf("%.100s is not allowed here: %s", field.Name, onlyThis)
	}
	if err := q.walk(next, field.SelectionSet); err != nil {
		return err
	}
	if slices.ContainsFunc(field.Arguments, func(a *ast.Argument) bool { return field.Arguments.ForName(a.Name) != a }) {
		return fmt.Errorf("%s has an argument twice", field.Name)
	}
	switch kind + "." + field.Name {
	case "query.repository":
		return q.checkName(q.text(field, "owner"), q.text(field, "name"))
	case "query.search":
		return q.checkSearch(q.text(field, "type"), q.text(field, "query"))
	case "query.node":
		return q.checkPull(q.text(field, "id"))
	case "mutation.createPullRequest":
		return q.checkProposal(field.Arguments.ForName("input"))
	}
	return nil
}

// text returns an argument's value, or "" unless the request gives it as text.
func (q *query) text(field *ast.Field, name string) (value string) {
	switch argument := field.Arguments.ForName(name); {
	case argument == nil:
	case argument.Value.Kind == ast.Variable:
		_ = json.Unmarshal(q.variables[argument.Value.Raw], &value) // no check passes ""
	case argument.Value.Kind == ast.StringValue, argument.Value.Kind == ast.EnumValue:
		value = argument.Value.Raw
	}
	return value
}

// A proposal is the part of CreatePullRequestInput that may be used.
type proposal struct {
	RepositoryID        string  `json:"repositoryId"`
	Base                string  `json:"baseRefName"`
	Head                string  `json:"headRefName"`
	Title               string  `json:"title"`
	Body                *string `json:"body,omitempty"`
	Draft               *bool   `json:"draft,omitempty"`
	MaintainerCanModify *bool   `json:"maintainerCanModify,omitempty"`
}

// checkProposal allows a pull request from a branch that the sandbox may push.
func (q *query) checkProposal(input *ast.Argument) error {
	if input == nil || input.Value.Kind != ast.Variable {
		return errors.New("pass the input of createPullRequest as one variable")
	}
	var p proposal
	decoder := json.NewDecoder(bytes.NewReader(q.variables[input.Value.Raw]))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil {
		return fmt.Errorf("the input of createPullRequest is not allowed: %w", err)
	}
	base, err := q.find(p.RepositoryID, false)
	if err != nil {
		return err
	}
	pushable := base.CanPush(p.Head)
	if owner, branch, forked := strings.Cut(p.Head, ":"); forked {
		pushable = slices.ContainsFunc(q.Repositories, func(r Repository) bool { return sameName(r.Owner, owner) && r.CanPush(branch) })
	}
	if !pushable {
		return fmt.Errorf("a pull request must come from a branch that the sandbox may push, and %.200q is none; start the sandbox with --allow-push BRANCH", p.Head)
	}
	q.proposals = append(q.proposals, p.Head+" to "+base.String())
	q.variables[input.Value.Raw], err = json.Marshal(p)
	return err
}

func (q *query) checkPull(id string) error {
	_, err := q.find(id, true)
	return err
}
