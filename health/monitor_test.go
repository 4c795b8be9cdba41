package health

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"kvsidecar/engine"
)

type fixedStore struct {
	health engine.Health
	stats  engine.Stats
}

func (s fixedStore) Health() engine.Health { return s.health }
func (s fixedStore) Stats() engine.Stats   { return s.stats }

func serving(store Store) *Monitor {
	m := New("1.2.3")
	m.Serving(Sources{
		Store:                store,
		Operations:           func() []Operation { return []Operation{{Name: "get", OK: 5, Failed: 2}} },
		Connections:          func() map[string]int64 { return map[string]int64{"resp": 4} },
		SyncFailureThreshold: func() int { return 3 },
	})
	return m
}

func get(ctx context.Context, handler http.HandlerFunc) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler(recorder, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return recorder
}

func TestReadyzGivesAReason(t *testing.T) {
	stopping := serving(fixedStore{})
	stopping.Stopping()
	failed := errors.New(`write "a.log" failed`)
	for m, reason := range map[*Monitor]string{
		New("1.2.3"):          "loading the store",
		serving(fixedStore{}): "",
		stopping:              "stopping",
		serving(fixedStore{health: engine.Health{SyncFailuresInRow: 2, Failed: failed}}): "",
		serving(fixedStore{health: engine.Health{SyncFailuresInRow: 3, Failed: failed}}): "3 disk syncs in a row have failed",
		serving(fixedStore{health: engine.Health{Failed: failed}}):                       failed.Error(),
		serving(fixedStore{health: engine.Health{Full: errors.New("disk limit")}}):       "disk limit",
	} {
		want, wantCode := Status{Status: "degraded", Version: "1.2.3", Reason: reason}, http.StatusServiceUnavailable
		if reason == "" {
			want.Status, wantCode = "ok", http.StatusOK
		}
		var got Status
		answer := get(t.Context(), m.Readyz)
		if err := json.Unmarshal(answer.Body.Bytes(), &got); err != nil || got != want || answer.Code != wantCode {
			t.Errorf("got %d %s, want %d %+v", answer.Code, answer.Body, wantCode, want)
		}
	}
}

func TestLivezWaitsForTheStore(t *testing.T) {
	impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if code := get(impatient, New("1").Livez).Code; code == http.StatusOK {
		t.Error("/livez said ok while the store was loading")
	}
	full := serving(fixedStore{health: engine.Health{Full: errors.New("full")}})
	if body := get(t.Context(), full.Livez).Body.String(); body != `{"status":"ok","version":"1.2.3"}`+"\n" {
		t.Errorf("/livez = %s", body)
	}
}

func scrapeAll(t *testing.T) string {
	m := serving(fixedStore{stats: engine.Stats{Backend: "uring", ClientBytes: 100, LogBytes: 110, CompactionBytes: 40, CacheMisses: 9}})
	m.ObserveOperation("get", time.Microsecond)
	m.ObserveSync(time.Millisecond)
	m.ObserveHTTP(http.MethodGet, "/v1/kv/{key}", http.StatusNotFound, time.Millisecond)
	return get(t.Context(), m.Metrics().ServeHTTP).Body.String()
}

func TestMetrics(t *testing.T) {
	text := scrapeAll(t)
	for _, line := range []string{
		`kv_ops_total{op="get",result="error"} 2`,
		`kv_active_connections{proto="resp"} 4`,
		`kv_cache_ops_total{result="miss"} 9`,
		`kv_disk_write_bytes_total{kind="log"} 110`,
		`kv_write_amplification 1.5`,
		`kv_build_info{disk_io="uring",version="1.2.3"} 1`,
		`kv_log_sync_duration_seconds_count 1`,
		`http_requests_total{method="GET",path="/v1/kv/{key}",status="404"} 1`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("missing %s", line)
		}
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
	if loading := get(t.Context(), New("1").Metrics().ServeHTTP).Body.String(); !strings.Contains(loading, "\nkv_ready 0\n") {
		t.Errorf("while loading: %s", loading)
	}
}

func TestManualRulesAndDashboardAgreeWithTheSeries(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	text, manual := scrapeAll(t), read("../docs/operations.md")
	rules, dashboard := read("monitoring/alerts.yml"), read("monitoring/dashboard.json")
	if !json.Valid([]byte(dashboard)) {
		t.Error("the dashboard is not JSON")
	}
	for _, name := range regexp.MustCompile(`\b(kv|http|process)_\w+`).FindAllString(rules+dashboard+manual, -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `\b`).MatchString(text) {
			t.Errorf("%s is used but not served", name)
		}
	}
	for _, match := range regexp.MustCompile(`(?:# TYPE |alert: )((?:kv_|http_|Kv)\w+)`).FindAllStringSubmatch(text+rules, -1) {
		if !strings.Contains(manual, "`"+match[1]) {
			t.Errorf("%s is not in docs/operations.md", match[1])
		}
	}
}
