/* A Pod sandbox's PID 1. Given any argument it exits at once, which upgrade checks rely on. */
#include <signal.h>
#include <unistd.h>

static void quit(int number) { _exit(0); }

int main(int count, char **words) {
  signal(SIGTERM, quit);
  signal(SIGINT, quit);
  signal(SIGCHLD, SIG_IGN);
  while (count == 1) pause();
}
