package servertest

import (
	"bufio"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Metrics scrapes the server. A series is named as it is served, labels and all.
func (s *Server) Metrics() map[string]float64 {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}
	response, err := client.Get("http://" + s.HTTP + "/metrics")
	Must(s.t, err)
	defer response.Body.Close()
	series, lines := map[string]float64{}, bufio.NewScanner(response.Body)
	for lines.Scan() {
		if line := lines.Text(); !strings.HasPrefix(line, "#") {
			name, value, _ := strings.CutLast(line, " ")
			series[name], err = strconv.ParseFloat(value, 64)
			Must(s.t, err)
		}
	}
	Must(s.t, lines.Err())
	return series
}

// Status is what the kernel says of the process, such as its resident memory.
func (s *Server) Status() procfs.ProcStatus {
	s.t.Helper()
	process, err := procfs.NewProc(s.Pid())
	Must(s.t, err)
	status, err := process.NewStatus()
	Must(s.t, err)
	return status
}
