// Package console is the hub's web interface: pages rendered on the server,
// style sheets and one script. It works without the script, which only
// keeps pages up to date.
package console

import (
	"embed"
	"log/slog"
	"net/http"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/web"
)

// The paths of the one-time links, each followed by a token.
const (
	SetupPath = "/setup/"
	LinkPath  = "/link/"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed pages static
var files embed.FS

// A handler writes its reply unless it fails.
type handler func(*request) error

type route struct {
	pattern string
	handle  handler
}

func routes() []route {
	return []route{
		{"/", notFound},
		{"GET /static/{file}", static},

		{"GET /login", show(loginPage)},
		{"POST /login", form("login", signIn, loginPage)},
		{"GET /register", show(registerPage)},
		{"POST /register", form("register", register, registerPage)},
		{"GET " + SetupPath + "{setup}", show(registerPage)},
		{"POST " + SetupPath + "{setup}", form("register", register, registerPage)},
		{"GET /invite/{invite}", show(registerPage)},
		{"POST /invite/{invite}", form("register", register, registerPage)},
		{"GET " + LinkPath + "{link}", followLink},

		{"GET /{$}", private(home)},
		{"POST /logout", private(form("", signOut, nil))},
		{"GET /account", private(show(accountPage))},
		{"POST /account/password", private(form("password", setPassword, accountPage))},
		{"POST /account/logins/{id}/remove", private(form("logins", removeLogin, accountPage))},
		{"GET /device", private(show(devicePage))},
		{"POST /device", private(form("device", decideDevice, devicePage))},

		{"GET /pods/new", private(show(newPodPage))},
		{"GET /pods/live", private(live(podList, podTopics))},
		{"GET /search", private(show(searchPage))},
		{"POST /pods", private(form("pod", createPod, newPodPage))},
		{"GET /pods/{pod}", private(show(chatPage))},
		{"GET /pods/{pod}/live", private(live(chatPage, chatTopics))},
		{"POST /pods/{pod}/messages", private(form("message", postMessage, chatPage))},
		{"POST /pods/{pod}/files", private(upload)},
		{"GET /pods/{pod}/turns/{id}", private(show(turnPage))},
		{"POST /pods/{pod}/turns/{id}/stop", private(form("message", onTurn((*core.Hub).StopTurn), chatPage))},
		{"POST /pods/{pod}/turns/{id}/undo", private(form("message", onTurn((*core.Hub).UndoTurn), chatPage))},
		{"POST /pods/{pod}/turns/{id}/again", private(form("message", onTurn((*core.Hub).AskAgain), chatPage))},
		{"POST /pods/{pod}/join", private(form("message", joinPod, chatPage))},
		{"GET /pods/{pod}/settings", private(show(podPage))},
		{"POST /pods/{pod}/invites", private(form("members", invite, podPage))},
		{"POST /pods/{pod}/members/{user}/remove", private(form("members", removeMember, podPage))},
		{"POST /pods/{pod}/members/{user}/readmit", private(form("members", readmit, podPage))},
		{"POST /pods/{pod}/invites/{id}/revoke", private(form("members", revokeInvite, podPage))},
		{"POST /pods/{pod}/name", private(form("name", renamePod, podPage))},
		{"POST /pods/{pod}/delete", private(form("delete", deletePod, podPage))},
		{"POST /pods/{pod}/visibility", private(form("visibility", setVisibility, podPage))},
		{"POST /pods/{pod}/grants", private(form("grants", lend, podPage))},
		{"POST /pods/{pod}/grants/{id}/revoke", private(form("grants", revoke, podPage))},
		{"GET /files/{file}", private(download)},

		{"GET /seats", private(show(seatsPage))},
		{"GET /seats/live", private(live(seatsPage, seatTopics))},
		{"GET /seats/new", private(show(newSeatPage))},
		{"POST /seats", private(form("seat", addSeat, newSeatPage))},
		{"GET /seats/{id}", private(show(seatPage))},
		{"GET /seats/{id}/live", private(live(seatPage, seatTopics))},
		{"POST /seats/{id}", private(form("declaration", onSeat(declare), seatPage))},
		{"POST /seats/{id}/machine", private(form("machine", onSeat(moveSeat), seatPage))},
		{"POST /seats/{id}/restart", private(form("machine", onSeat(restartSeat), seatPage))},
		{"POST /seats/{id}/revoke", private(form("machine", onSeat(revokeSeat), seatPage))},
		{"POST /seats/{id}/remove", private(form("machine", onSeat(removeSeat), seatPage))},

		{"GET /machines", private(show(machinesPage))},
		{"GET /machines/live", private(live(machinesPage, seatTopics))},
		{"POST /machines/{id}/remove", private(form("machines", removeMachine, machinesPage))},
		{"GET /tools", private(show(toolsPage))},
		{"POST /tools", private(form("tools", addConnection, toolsPage))},
		{"POST /tools/{id}/remove", private(form("tools", removeConnection, toolsPage))},
	}
}

// Register adds the console's routes, the last resort for any path among them.
func Register(mux web.Mux, hub *core.Hub, log *slog.Logger) {
	origins := http.NewCrossOriginProtection()
	for _, route := range routes() {
		mux.Handle(route.pattern, http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
			w.Header().Set("Content-Security-Policy", contentPolicy)
			w.Header().Set("Referrer-Policy", "same-origin")
			r := &request{Request: raw, w: w, hub: hub, log: log}
			err := r.authenticate()
			if err == nil && origins.Check(raw) != nil {
				err = forged()
			}
			if err == nil {
				err = route.handle(r)
			}
			if err != nil {
				r.fail(err)
			}
		}))
	}
}

func notFound(*request) error {
	return &core.Refusal{Status: http.StatusNotFound, Message: "There is no such page"}
}

func static(r *request) error {
	http.ServeFileFS(r.w, r.Request, files, "static/"+r.PathValue("file"))
	return nil
}
