package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/grant"
	"github.com/usher/usher/internal/sandbox/held"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/dirs"
)

// A request waits in its sandbox's queue, or in a store if it outlasts that.
// This file lists and answers both from any usher process.

// stores returns all the places where requests outlast a sandbox.
func stores(d dirs.Dirs) []request.Store {
	return []request.Store{seatStore(d, nil), held.Store{Dirs: d}}
}

func seatStore(d dirs.Dirs, env dirs.Environ) request.Seats {
	return request.Seats{Dirs: d, Save: func(r Request) error {
		opts := Options{Seat: r.Seat, Workspace: r.Workspace, Environ: env}
		_, err := grant.Apply(context.Background(), opts, changeFor(r, true))
		if errors.Is(err, grant.ErrUnchanged) {
			return nil // the seat has it already
		}
		return err
	}}
}

// changeFor grants exactly what a request showed, wherever its path leads by now.
func changeFor(r Request, save bool) Change {
	return Change{Kind: policy.Kind(r.Kind), Targets: []string{r.Target}, Only: !save, Exact: true}
}

// stored returns the requests of all stores that belong to a workspace or a
// seat, or every one if at is nil.
func stored(d dirs.Dirs, at *resolve.Location) (all []Request, err error) {
	for _, store := range stores(d) {
		found, failure := store.List()
		all, err = append(all, found...), errors.Join(err, failure)
	}
	return slices.DeleteFunc(all, func(r Request) bool {
		return at != nil && (r.Seat != at.Options.Seat || r.Seat == "" && r.Workspace != at.Workspace)
	}), err
}

// oldestFirst sorts requests, and keeps the first of those with one id.
func oldestFirst(all []Request) []Request {
	slices.SortStableFunc(all, request.ByAge)
	return slices.CompactFunc(all, func(a, b Request) bool { return a.ID == b.ID })
}

// SeatRequests returns what a seat's turns have asked for.
func SeatRequests(d dirs.Dirs, seat string) ([]Request, error) {
	return stored(d, &resolve.Location{Options: Options{Seat: seat}})
}

// ListRequests returns the requests of the workspace or seat that the options
// name, or of all. The notes name the sandboxes that could not be asked.
func ListRequests(opts Options, all bool) (found []Request, notes []string, err error) {
	at, err := resolve.Locate(opts)
	if err != nil {
		return nil, nil, err
	}
	running, err := control.List(at.Dirs)
	if err != nil {
		return nil, nil, err
	}
	only := &at
	if all {
		only = nil
	}
	running = slices.DeleteFunc(running, func(a control.Address) bool { return !all && a.Scope != control.Scope(at) })
	found = []Request{}
	for _, a := range control.AskAll(running, control.Request{Requests: true}) {
		if a.Failure != nil {
			notes = append(notes, fmt.Sprintf("sandbox %s could not be asked: %v", a.Name, a.Failure))
		}
		found = append(found, a.Requests...)
	}
	kept, err := stored(at.Dirs, only)
	return oldestFirst(append(found, kept...)), notes, err
}

func withID(id string) func(Request) bool { return func(r Request) bool { return r.ID == id } }

// findStored returns a stored request with its store.
func findStored(d dirs.Dirs, id string) (Request, request.Store, error) {
	var failures error
	for _, store := range stores(d) {
		all, err := store.List()
		if i := slices.IndexFunc(all, withID(id)); i >= 0 {
			return all[i], store, nil
		}
		failures = errors.Join(failures, err)
	}
	if failures != nil {
		return Request{}, nil, failures
	}
	return Request{}, nil, request.Stale(id)
}

// findQueued returns a request with the running sandbox in whose queue it is.
// With no such request, the error names any sandbox that could not be asked.
func findQueued(d dirs.Dirs, id string) (Request, *control.Address, error) {
	running, err := control.List(d)
	for _, a := range control.AskAll(running, control.Request{Requests: true}) {
		if i := slices.IndexFunc(a.Requests, withID(id)); i >= 0 {
			return a.Requests[i], &running[slices.IndexFunc(running, func(at control.Address) bool { return at.Name == a.Name })], nil
		} else if a.Failure != nil {
			err = errors.Join(err, fmt.Errorf("sandbox %s could not be asked: %w", a.Name, a.Failure))
		}
	}
	return Request{}, nil, err
}

// ReviewRequest returns a request of any sandbox, and what else the person
// must see before approving it.
func ReviewRequest(d dirs.Dirs, id string) (Request, Review, error) {
	r, in, unasked := findQueued(d, id)
	if in != nil {
		return r, Review{}, nil
	}
	r, store, err := findStored(d, id)
	if err != nil {
		return r, Review{}, errors.Join(err, unasked)
	}
	review, err := store.Show(id)
	return r, review, err
}

// AnswerRequest passes on the person's answer to a request of any sandbox.
// What it grants is in force when it returns.
func AnswerRequest(_ context.Context, d dirs.Dirs, a RequestAnswer) (Outcome, error) {
	_, in, unasked := findQueued(d, a.ID)
	if in == nil {
		outcome, err := answerStored(d, a)
		if err != nil {
			err = errors.Join(err, unasked)
		}
		return outcome, err
	}
	reply, _, err := in.Ask(control.Request{Answer: &a})
	if errors.Is(err, control.ErrEnded) || reply.Stale {
		err = request.Stale(a.ID)
	}
	return Outcome(reply.Outcome), err
}

func answerStored(d dirs.Dirs, a RequestAnswer) (Outcome, error) {
	r, store, err := findStored(d, a.ID)
	if err != nil {
		return Outcome{}, err
	}
	verdict, note := request.Denied, "Denied: "
	if a.Approve {
		verdict, note = request.Granted, "Approved: "
		err = store.Apply(a)
	} else {
		err = store.Drop(a.ID)
	}
	if err != nil {
		return Outcome{}, err
	}
	scope := control.Scope(resolve.Location{Options: Options{Seat: r.Seat}, Workspace: r.Workspace})
	running, _ := control.List(d) // the answer stands, whoever hears of it
	running = slices.DeleteFunc(running, func(at control.Address) bool { return at.Scope != scope })
	control.AskAll(running, control.Request{Settled: &control.Settled{Request: r, Verdict: verdict}})
	return noteOn(r, note), nil
}

// noteOn is the outcome of an answer that changes no policy.
func noteOn(r Request, note string) Outcome {
	return Outcome{Kind: policy.Kind(r.Kind), Targets: []string{}, Sandboxes: []control.Reach{}, Notes: []string{note + r.Title()}}
}
