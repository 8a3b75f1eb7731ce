package endtoend

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usher/usher/internal/commonly"
	"github.com/usher/usher/internal/daemon"
	"github.com/usher/usher/internal/testkit"
	"github.com/usher/usher/internal/testkit/instance"
	"github.com/usher/usher/internal/testkit/seats"
)

// A fleet is a real hub and a real daemon with stub seats, ten to a pod.
type fleet struct {
	*testing.B
	user   *commonly.Client
	daemon process
	pods   []string
}

const seatsInPod = 10

func (f fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fleet) post(path string, in map[string]any, out any) {
	f.Helper()
	f.must(f.user.Do(f.Context(), http.MethodPost, path, in, out))
}

func startFleet(b *testing.B, size int, environment string) fleet {
	f, m := fleet{B: b}, seats.New(b, testkit.Self(), instance.Old)
	testkit.RemoveAll(m.Dirs.State)
	hub := m.Command("hub", "--listen", "127.0.0.1:0", "--open-registration")
	stdout, err := hub.StdoutPipe()
	f.must(err)
	f.must(hub.Start())
	b.Cleanup(func() { process{hub}.end(syscall.SIGKILL) })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	f.must(err)
	f.user, err = commonly.New(strings.TrimSpace(line[strings.Index(line, "http"):]), "")
	f.must(err)
	f.post("/api/auth/register", map[string]any{"username": "owner", "email": instance.Email, "password": instance.Password}, nil)
	session, err := f.user.Login(b.Context(), commonly.Credentials{Email: instance.Email, Password: instance.Password})
	f.must(err)
	f.user = f.user.WithToken(session.Token)
	machine, err := daemon.Register(b.Context(), m.Dirs, f.user, "")
	f.must(err)
	config := commonly.Config{Runtime: &commonly.Runtime{RuntimeType: "webhook", Adapter: "stub"}, Environment: []byte(environment)}
	for i := range size {
		if i%seatsInPod == 0 {
			var pod commonly.Pod
			f.post("/api/pods", map[string]any{"name": fmt.Sprint("pod ", i), "type": "team"}, &pod)
			f.pods = append(f.pods, pod.ID)
		}
		name := fmt.Sprint("seat-", i)
		_, err := f.user.Install(b.Context(), commonly.Install{AgentName: name, PodID: f.pods[i/seatsInPod], Config: config})
		f.must(err)
		f.post("/api/agent-binding/request", map[string]any{"agentName": name, "machineId": machine.MachineID}, nil)
	}
	f.daemon = start(m, "daemon", "run")
	for greeted := 0; greeted < size; { // each seat starts with one turn
		testkit.Eventually(b, "another seat answers its greeting", func() bool {
			time.Sleep(time.Second)
			status, _ := daemon.ReadStatus(m.Dirs)
			before := greeted
			greeted = len(slices.DeleteFunc(status.Seats, func(s daemon.SeatStatus) bool { return s.LastTurnAt.IsZero() }))
			return greeted > before
		})
	}
	return f
}

func (f fleet) cpu() time.Duration {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", f.daemon.Process.Pid))
	f.must(err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(text))[13:15], " "), &user, &system)
	f.must(err)
	return (user + system) * 10 * time.Millisecond
}

func BenchmarkIdleSeats(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := startFleet(b, size, "")
			before := f.cpu()
			for b.Loop() {
				time.Sleep(commonly.HubMaxWait + 10*time.Second) // every seat polls again
			}
			b.ReportMetric(100*float64(f.cpu()-before)/float64(b.Elapsed()), "%core")
			b.ReportMetric(float64(kilobytes(f.daemon, "status", "VmRSS"))/1024, "MB")
		})
	}
}

// BenchmarkMentionToReply compares 95th percentiles. A reply's time is the
// hub's stamp on it, rounded up, so that watching for it adds nothing.
func BenchmarkMentionToReply(b *testing.B) {
	for name, environment := range map[string]string{"no-sandbox-declared": "", "jailed": `{"sandbox":{"trust":"public"}}`} {
		b.Run(name, func(b *testing.B) {
			const size = 100
			f := startFleet(b, size, environment)
			var posts, replies []time.Duration
			before := f.cpu()
			for i := 0; b.Loop(); i++ {
				path := "/api/messages/" + f.pods[i%size/seatsInPod]
				sent := time.Now()
				f.post(path, map[string]any{"content": fmt.Sprint("plain ", i)}, nil)
				posts = append(posts, time.Since(sent))
				sent = time.Now()
				f.post(path, map[string]any{"content": fmt.Sprintf("@seat-%d ping %d", i%size, i)}, nil)
				var last []struct {
					Content   string
					CreatedAt time.Time
				}
				testkit.Eventually(b, "a reply", func() bool {
					time.Sleep(50 * time.Millisecond)
					f.must(f.user.Do(b.Context(), http.MethodGet, path+"?limit=1", nil, &last))
					return strings.HasPrefix(last[0].Content, "stub:")
				})
				replies = append(replies, last[0].CreatedAt.Sub(sent)+time.Millisecond)
			}
			p95 := func(times []time.Duration) float64 {
				slices.Sort(times)
				return times[len(times)*95/100].Seconds() * 1000
			}
			b.ReportMetric(float64((f.cpu()-before).Microseconds())/1000/float64(b.N), "daemon-cpu-ms/op")
			b.ReportMetric(p95(posts), "post-ms")
			b.ReportMetric(p95(replies), "reply-ms")
			b.ReportMetric(p95(replies)/p95(posts), "ratio")
		})
	}
}
