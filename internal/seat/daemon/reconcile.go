package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/printable"
)

// parallelRows hides the server's and the disk's delays when many seats are new.
const parallelRows = 8

// An outcome is what came of a row, apart from how its seat is running.
type outcome struct {
	declared   *commonly.Confinement
	refusals   []commonly.Refusal
	approvable bool
	err        error
	elsewhere  bool // the seat is bound to another machine
	unapproved bool // the record that it has may not run either
}

// A list is the seats that the machine is to run.
type list struct {
	rows       []commonly.Row
	remembered bool // they come from the last run's status, and hold only names
}

// A pass holds what is the same for all rows.
type pass struct {
	remembered bool
	allow      settings.Daemon // a change in it has every row judged again
	allowErr   error
}

// reconcile brings records and runners in line with the rows.
func (d *daemon) reconcile(ctx context.Context, l list) {
	byKey := make(map[string]commonly.Row, len(l.rows))
	for _, row := range l.rows {
		key, err := seat.Key(row.Identity)
		if err != nil {
			key = fmt.Sprintf("%q", printable.Line(row.AgentName+" "+row.InstanceID))
			row.Malformed = err
		} else if _, twice := byKey[key]; twice {
			row.Malformed = errors.New("the list has two rows for this seat")
		} else if !l.remembered && row.Malformed == nil && row.State != commonly.RowRequested && row.State != commonly.RowBound {
			row.Malformed = fmt.Errorf("its state is %q", printable.Line(row.State))
		}
		byKey[key] = row
	}
	d.syncSlots(byKey)
	if !d.hasList.Swap(true) {
		d.reportSoon()
	}

	p := pass{remembered: l.remembered}
	p.allow, p.allowErr = d.site.Allowance()
	keys := make(chan string)
	var workers sync.WaitGroup
	for range parallelRows {
		workers.Go(func() {
			for key := range keys {
				d.slots[key].reconcile(ctx, byKey[key], p)
			}
		})
	}
	for key := range byKey {
		keys <- key
	}
	close(keys)
	workers.Wait()
}

// syncSlots stops the seats that are off the list, and gives the new ones a slot.
// A stopped seat keeps its record.
func (d *daemon) syncSlots(rows map[string]commonly.Row) {
	var gone []*slot
	d.mu.Lock()
	for key, s := range d.slots {
		if _, ok := rows[key]; !ok {
			gone = append(gone, s)
			delete(d.slots, key)
		}
	}
	for key, row := range rows {
		if d.slots[key] == nil {
			d.slots[key] = newSlot(d, key, row.Identity)
		}
	}
	d.mu.Unlock()
	for _, s := range gone {
		s.cancel()
	}
	for _, s := range gone {
		s.stop()
		s.log.Info("no longer assigned to this machine")
		d.reportSoon()
	}
}

// errLater marks a fault of the server's that may pass.
var errLater = errors.New("will try again")

func (s *slot) reconcile(ctx context.Context, row commonly.Row, p pass) {
	defer panics.Recover(func(bug *panics.Error) { s.setOutcome(outcome{err: seat.LogPanic(s.log, bug)}) })
	inputs := func() [sha256.Size]byte {
		stateless := row
		stateless.State = ""
		data, _ := json.Marshal(stateless) // it came from JSON
		return sha256.Sum256(fmt.Append(data, row.Malformed, p, s.d.site.Stamp(s.recordKey)))
	}
	// Adopting a row changes its state to bound. That alone needs no new audit.
	moved := row.State != s.rowState && (s.rowState != commonly.RowRequested || row.State != commonly.RowBound)
	s.rowState = row.State
	unchanged := !moved && s.settled == inputs() && !s.staleToken.Load()
	if unchanged || ctx.Err() != nil {
		return
	}
	record, out := s.update(ctx, row, p)
	if ctx.Err() != nil {
		return
	}
	s.settled = [sha256.Size]byte{}
	if out.err == nil && out.refusals == nil {
		s.settled = inputs()
		s.retryIfFailed()
	}
	s.setOutcome(out)
	if out.elsewhere || out.unapproved {
		s.stop()
	} else if record != nil && record.Token != "" {
		s.run(ctx, record)
	}
	if errors.Is(out.err, errLater) {
		s.d.retry.Store(true)
	}
}

// update writes the record that a row calls for. It returns the record to run,
// which after a refusal is the old one, or nil to leave the runner as it is.
func (s *slot) update(ctx context.Context, row commonly.Row, p pass) (*seat.Seat, outcome) {
	d := s.d
	if row.Malformed != nil {
		return nil, outcome{refusals: []commonly.Refusal{{Item: "row", Reason: printable.Line("it is malformed: " + row.Malformed.Error())}}}
	}
	current, err := d.site.Open(row.Identity, d.machine.InstanceURL)
	if err != nil {
		return nil, outcome{err: err}
	}
	s.recordKey = current.Key
	if p.remembered {
		return current, outcome{}
	}
	if row.State == commonly.RowRequested {
		if err := d.call(func() error { return d.client.Adopt(ctx, row.Identity) }); err != nil {
			return nil, outcome{}.failed(err)
		}
	}
	if p.allowErr != nil {
		return current, outcome{err: p.allowErr}
	}
	proposed, err := d.site.Propose(current, row)
	out := outcome{declared: proposed.Declared, refusals: proposed.BriefRefusals(), err: err}
	next := proposed.Next
	needsToken := current.Token == "" || row.ReconnectRequestedAt.After(current.ReconnectAppliedAt) || s.staleToken.Load()
	if err != nil || out.refusals != nil {
		out.approvable = proposed.Digest != ""
		if current.Inherited() {
			own, err := d.site.Recheck(current)
			out.unapproved = err == nil && len(own.Refusals) > 0
		}
		// A seat that goes on as it was still gives up its token when its owner says so.
		if err != nil || !needsToken || current.Token == "" || out.unapproved || out.lacksAdapter() {
			return current, out
		}
		next = new(*current)
	}
	if needsToken {
		if err := d.mint(ctx, next, row); err != nil {
			s.staleToken.Store(s.staleToken.Load() && errors.Is(err, errLater))
			return current, out.failed(err)
		}
	} else if !proposed.ChangesRecord() {
		return current, out
	}
	if out.err = d.site.Save(next); out.err != nil {
		return current, out
	}
	s.staleToken.Store(false)
	s.log.Info("wrote the seat's record", "adapter", next.Adapter)
	return next, out
}

func (out outcome) lacksAdapter() bool {
	return len(out.refusals) > 0 && out.refusals[0].Item == seat.AdapterItem
}

// problem says why a seat whose row was refused does not answer.
func (out outcome) problem(key string) *commonly.Problem {
	switch {
	case out.lacksAdapter():
		return &commonly.Problem{
			Cause: "The seat's machine lacks its agent: " + out.refusals[0].Reason + ".",
			Next:  "Its operator can install the agent, or its owner can choose another.",
		}
	case out.approvable:
		return &commonly.Problem{
			Cause: "The seat's environment asks for more than its machine allows.",
			Next:  "Its operator can review that with `usher daemon approve " + key + "`.",
		}
	default:
		return &commonly.Problem{Cause: "The seat's machine cannot accept what is declared for it.", Next: "Its owner can see why on the seat's page, and correct it."}
	}
}

// failed adds the error of a request about a binding.
func (out outcome) failed(err error) outcome {
	out.err = err
	if commonly.AsError(err).Status == http.StatusConflict {
		out.err, out.elsewhere = errors.New("it is bound to another machine"), true
	}
	return out
}

func (d *daemon) mint(ctx context.Context, s *seat.Seat, row commonly.Row) error {
	request := commonly.TokenRequest{Identity: row.Identity, Rotate: s.Token != ""}
	err := d.call(func() (err error) {
		s.Token, err = d.client.RuntimeToken(ctx, request)
		if commonly.AsError(err).Code == "token_exists" {
			request.Rotate = true
			s.Token, err = d.client.RuntimeToken(ctx, request)
		}
		return err
	})
	s.MachineID = d.machine.MachineID
	if row.ReconnectRequestedAt.After(s.ReconnectAppliedAt) {
		s.ReconnectAppliedAt = row.ReconnectRequestedAt
	}
	if s.PodID == "" && len(row.PodIDs) > 0 {
		s.PodID = row.PodIDs[0]
	}
	return err
}

// call makes a request, unless the daemon is backing off. It does that after a
// Retry-After or a failure, so that a slow server cannot hold up each row in turn.
func (d *daemon) call(request func() error) error {
	if d.backingOff() {
		return fmt.Errorf("the server is busy or failing; %w", errLater)
	}
	err := request()
	if !commonly.Temporary(err) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.backOffUntil = time.Now().Add(max(commonly.AsError(err).RetryAfter, min(d.Interval, 5*time.Second)))
	return fmt.Errorf("%w; %w", err, errLater)
}

func (d *daemon) backingOff() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Now().Before(d.backOffUntil)
}
