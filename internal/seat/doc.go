// Package seat keeps a seat's record, and runs the loop that takes an event
// from the server through one turn of an agent to a reply.
//
// A seat is a goroutine. It has a jail only during a turn, and what that jail
// enforces is resolved afresh each time.
package seat
