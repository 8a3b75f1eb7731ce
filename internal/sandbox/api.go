package sandbox

import (
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/event"
	"github.com/usher/usher/internal/sandbox/grant"
	"github.com/usher/usher/internal/sandbox/home"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sandbox/resolve"
)

// Front ends import this package alone, so it names what they need of its parts.
type (
	// Options say which sandbox to open.
	Options = resolve.Options
	// A Report is a policy as usher shows it.
	Report = resolve.Report
	// An Event is something that happened in a sandbox.
	Event = event.Event
	// A Change adds or removes directories or hosts.
	Change = grant.Change
	// An Outcome says what a Change did.
	Outcome = grant.Outcome
	// A Question asks about one access.
	Question = control.Question
	// Info describes a running sandbox.
	Info = control.Info
	// A Request waits for the person.
	Request = request.Request
	// A RequestAnswer is the person's word on one.
	RequestAnswer = request.Answer
	// A Review is the change to a held file.
	Review = request.Review
	// A Home is the private home of a workspace, a seat or a server.
	Home = home.Home
)

// The kinds of event.
const (
	Launched = event.Launched
	Exited   = event.Exited
	Changed  = event.Changed
	Allowed  = event.Allowed
	Denied   = event.Denied
	Restored = event.Restored
	Alert    = event.Alert

	Requested = event.Requested
	Answered  = event.Answered
)

// What needs no sandbox of this process's own.
var (
	Apply         = grant.Apply
	ApplyTrust    = grant.ApplyTrust
	ReadLog       = event.ReadLog
	FollowLog     = event.FollowLog
	Homes         = home.List
	ForgetMissing = resolve.ForgetMissing
	ReviewRemote  = resolve.ReviewRemote
)
