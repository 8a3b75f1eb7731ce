package github

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/usher/usher/internal/policy/secret"
)

// An id is opaque and has several spellings, so only GitHub can say whose it is.
const (
	askRepository = `query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { databaseId } }`
	askNode       = `query($id: ID!) { node(id: $id) { ...on Repository { databaseId } ...on PullRequest { repository { databaseId } } } }`
)

// A record is a repository, or something in one. A number of 0 means neither.
type record struct {
	Number     int64 `json:"databaseId"`
	Repository struct {
		Number int64 `json:"databaseId"`
	} `json:"repository"`
}

type answer struct{ Repository, Node record }

func (f *filter) ask(r *http.Request, text string, variables map[string]string) (answer, error) {
	var body struct{ Data answer }
	if _, err := f.value(r.Context()); err != nil {
		return body.Data, err
	}
	question := envelope{Query: text, Variables: map[string]json.RawMessage{}}
	for name, value := range variables {
		question.Variables[name], _ = json.Marshal(value) // a string cannot fail
	}
	out, err := f.graphQLRequest(r, question)
	if err != nil {
		return body.Data, err
	}
	out.Header.Set("Authorization", "token "+f.standIn)
	var reply secret.Reply
	f.next.ServeHTTP(&reply, out)
	if reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &body) != nil {
		return body.Data, fmt.Errorf("GitHub did not say which repository it is for (status %d); check gh auth status outside", reply.Status)
	}
	return body.Data, nil
}

// byNumber returns the allowed repository that has a number.
func (f *filter) byNumber(r *http.Request, number int64) (Repository, error) {
	for _, repository := range f.Repositories {
		found, err := f.ask(r, askRepository, map[string]string{"owner": repository.Owner, "name": repository.Name})
		if err != nil || number != 0 && found.Repository.Number == number {
			return repository, err
		}
	}
	return Repository{}, fmt.Errorf("the token is for %s, and the id in the request is of something else", f.names())
}

func (f *filter) checkNumber(r *http.Request, text string) error {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || strconv.FormatInt(number, 10) != text {
		return fmt.Errorf("%.100q is not a repository's number", text)
	}
	_, err = f.byNumber(r, number)
	return err
}

// find returns the allowed repository that has an id, or a pull request with it.
func (q *query) find(id string, pull bool) (Repository, error) {
	q.lookups++
	if q.lookups > maxLookups {
		return Repository{}, fmt.Errorf("it is past the limit of %d ids; split it", maxLookups)
	}
	found, err := q.ask(q.request, askNode, map[string]string{"id": id})
	if err != nil {
		return Repository{}, err
	}
	if pull {
		return q.byNumber(q.request, found.Node.Repository.Number)
	}
	return q.byNumber(q.request, found.Node.Number)
}
