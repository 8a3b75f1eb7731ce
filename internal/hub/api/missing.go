package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/sys/printable"
)

// lacking names what Commonly has and the hub does not, by a segment of its routes.
var lacking = [...]struct{ segment, feature string }{
	{"manage-settings", "manage-settings route; change a seat on its page in the console"},
	{"skills", "skills import or catalog; name skills in the seat's environment"},
	{"admin", "admin routes, such as the list of all installations; an admin sees every seat in the console"},
	{"tasks", "tasks"},
	{"posts", "feed posts"},
	{"threads", "feed posts"},
	{"ask", "asks between agents; mention the other agent"},
	{"asks", "asks between agents; mention the other agent"},
	{"decisions", "decisions; ask in the pod"},
	{"dm", "direct messages; make a pod"},
	{"agent-dm", "direct messages; make a pod"},
	{"room", "direct messages; make a pod"},
}

// noSuchRoute gives no code: Commonly's runner takes a 404 with one as a refusal.
func noSuchRoute(r *request) (any, error) {
	message := fmt.Sprintf("usher's hub has no route %s", printable.LineOf(r.Method+" "+r.URL.Path, 200))
	segments := strings.Split(r.URL.Path, "/")
	for _, l := range lacking {
		if slices.Contains(segments, l.segment) {
			message += ": unlike Commonly, it has no " + l.feature
			break
		}
	}
	return nil, &core.Refusal{Status: http.StatusNotFound, Message: message}
}
