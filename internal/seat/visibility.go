package seat

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/printable"
)

var errExposed = errors.New("an unconfined seat may only be in private pods")

const confineHint = `add "sandbox": {"trust": "public"} to its environment`

const podNotPrivate = "pod-not-private"

func (s *Seat) needsPrivacy() bool {
	return s.Environment.HasRepository() || s.declaration().Unconfined()
}

// checkPod refuses a seat that needs privacy in a pod that is not known to be private.
func checkPod(s *Seat, podName string, v commonly.Visibility) error {
	switch {
	case !s.needsPrivacy() || v.Known() && !v.Public():
		return nil
	case s.Environment.HasRepository() && v.Public():
		return &refusal{podNotPrivate, commonly.Problem{
			Cause: "This seat works in a repository, so it takes no turn in a public pod.", Next: "Make the pod private, or ask in one that is.",
		}}
	case s.Environment.HasRepository():
		return &refusal{podNotPrivate, commonly.Problem{
			Cause: "This seat works in a repository, and the server does not say whether this pod is private.", Next: "Its operator can run `usher login`, so that usher can read the pod.",
		}}
	case v.Public():
		return fmt.Errorf("%w, and %q is public; %s", errExposed, printable.Line(podName), confineHint)
	default:
		return fmt.Errorf("%w, and the server does not say whether %q is; run `usher login` so that usher can read the pod, or %s",
			errExposed, printable.Line(podName), confineHint)
	}
}

// checkPods checks all of an unconfined seat's pods, since they share its memory
// and its files, and only the turn's pod for a seat with a repository. A pod can
// be made public at any time.
func (site Site) checkPods(ctx context.Context, s *Seat, client *commonly.Client, podID string) error {
	if !s.needsPrivacy() {
		return nil
	}
	list, err := client.Installations(ctx)
	if err != nil {
		return err
	}
	pods := list.Installations
	if !slices.ContainsFunc(pods, func(pod commonly.Installation) bool { return pod.PodID == podID }) {
		pods = append(pods, commonly.Installation{PodID: podID, PodName: podID})
	}
	for _, pod := range pods {
		if s.Environment.HasRepository() && pod.PodID != podID {
			continue
		}
		visibility, err := site.visibility(ctx, client.URL(), pod)
		if err != nil {
			return err
		}
		if err := checkPod(s, pod.PodName, visibility); err != nil {
			return err
		}
	}
	return nil
}

// visibility falls back on the user's login, as old instances tell only users.
// It fails only if asking again later may help.
func (site Site) visibility(ctx context.Context, instanceURL string, pod commonly.Installation) (commonly.Visibility, error) {
	if pod.Known() {
		return pod.Visibility, nil
	}
	// COMMONLY_TOKEN names no instance, so it is not sent to a record's.
	user, err := login.Client(site.Dirs, nil, instanceURL)
	if err != nil {
		return pod.Visibility, nil //nolint:nilerr // with no login it stays unknown
	}
	read, err := user.Pod(ctx, pod.PodID)
	if commonly.Temporary(err) {
		return commonly.Visibility{}, err
	}
	return read.Visibility, nil
}
