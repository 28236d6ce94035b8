/* Swings up a simulated pendulum with an exported policy.
 *
 *   elevon train Pendulum-v1 --out runs/pendulum
 *   elevon export runs/pendulum --out build/policy.c
 *   cc -O2 -Ibuild examples/pendulum.c build/policy.c -lm -o build/pendulum && build/pendulum
 */

#include <math.h>
#include <stdio.h>

#include "policy.h"

#define STEP_SECONDS 0.05f
#define TOP_SPEED 8.0f

/* It passes a NaN on, where fminf and fmaxf would turn one into the limit. */
static float clamp(float value, float limit) {
    return value > limit ? limit : value < -limit ? -limit : value;
}

int main(void) {
    static policy_state state;
    float angle = 3.0f, speed = 0.0f; /* an angle of 0 is upright */

    policy_reset(&state);
    puts("seconds    angle    speed   torque");
    for (int step = 0; step <= 200; step++) {
        /* On a robot, read the sensors here. The policy takes their raw values. */
        const float obs[POLICY_OBS_SIZE] = {cosf(angle), sinf(angle), speed};
        float torque[POLICY_ACTION_SIZE];
        if (policy_act(&state, obs, torque) != 0) {
            /* A reading was NaN or infinite, and torque holds the safe action. A robot would raise its alarm. */
            fprintf(stderr, "A sensor has failed.\n");
        }

        if (step % 20 == 0) {
            printf("%7.1f %8.3f %8.3f %8.3f\n", (double)((float)step * STEP_SECONDS), (double)atan2f(obs[1], obs[0]),
                   (double)speed, (double)torque[0]);
        }

        /* On a robot, drive the motor here. These are the dynamics of Gymnasium's Pendulum-v1. */
        for (int held = 0; held < POLICY_ACTION_REPEAT; held++) {
            speed += (15.0f * sinf(angle) + 3.0f * torque[0]) * STEP_SECONDS;
            speed = clamp(speed, TOP_SPEED);
            angle += speed * STEP_SECONDS;
        }
    }
    return 0;
}
