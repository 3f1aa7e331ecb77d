"""Turn off each of the solver's tuned constants in turn, and check that its test then fails."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from compare import ROOT, install

# The value that takes it out of play, and the start of the name of a test that fails then.
ABLATIONS = {
    "RECOVERY": (0, "batched/collision/test_passing.py::test_a_small_body_far_under_a_plane_is_lifte"),
    "MOST_RECOVERY_SPEED": (1e9, "batched/solver/test_tuning.py::test_a_deep_overlap_is_removed_at_a_bounded"),
    "CONTACT_SLOP": (0, "batched/solver/test_tuning.py::test_a_slight_overlap_is_left_alone"),
    "LIMIT_SLOP": (0, "batched/solver/test_tuning.py::test_a_limit_that_is_barely_passed_is_left_a"),
    "SPECULATIVE_STEPS": (0, "batched/solver/test_contacts.py::test_a_bounce_is_timed_within_its_step"),
    "SPECULATIVE_SPEED": (0, "batched/solver/test_tuning.py::test_a_ball_that_is_knocked_into_the_ground"),
    "SPEED_MARGIN": (0, "batched/collision/test_passing.py::test_a_tumbling_rod_does_not_pass_through_a"),
    "SKIN": (0, "batched/solver/test_tuning.py::test_adhesion_holds_across_a_hairline_gap"),
    "LEAST_BOUNCE_SPEED": (0, "batched/solver/test_tuning.py::test_a_very_slow_impact_does_not_bounce"),
    "LEAST_OPENING": (0, "batched/solver/test_grips.py::test_a_pinched_rod_does_not_creep"),
    "SETTLED_SPEED": (1e9, "batched/solver/test_contacts.py::test_heavy_block_on_light_cubes"),
    "SETTLED_SHARE": (1e9, "batched/solver/test_contacts.py::test_heavy_block_on_light_cubes"),
    "MOST_EXTRA": (1, "batched/solver/test_contacts.py::test_a_box_that_lands_flat_bounces_straight"),
    "MOST_EXTRA_IN_STACKS": (1, "batched/solver/test_contacts.py::test_heavy_block_on_light_cubes"),
    "JAM_DEPTH": (1e9, "batched/solver/test_newton.py::test_a_robot_that_starts_deep_inside_itself"),
    "JAM_CONTACTS": (999, "batched/solver/test_newton.py::test_so_does_a_stiff_one"),
    "NEWTON_AFTER": (999, "batched/solver/test_newton.py::test_a_jam_of_light_and_heavy_balls"),
    "MOST_NEWTON_SOLVES": (0, "batched/solver/test_newton.py::test_a_jam_of_light_and_heavy_balls"),
    "MOST_NEWTON_DOFS": (0, "batched/solver/test_newton.py::test_a_jam_of_light_and_heavy_balls"),
    "NEWTON_TOLERANCE": (1, "batched/solver/test_newton.py::test_a_jam_of_light_and_heavy_balls"),
    "MOST_NEWTON_ITERATIONS": (1, "batched/solver/test_newton.py::test_a_jam_of_light_and_heavy_balls"),
    "MOST_LINE_STEPS": (0, "batched/solver/test_newton.py::test_a_jam_of_light_and_heavy_balls"),
    "JAM_SPEED": (1e9, "batched/solver/test_newton.py::test_a_plug_in_a_tight_socket"),
    "LINE_TOLERANCE": (1e9, "batched/solver/test_newton.py::test_so_is_a_jam_as_stiff"),
    "LEAST_COMPLIANCE": (0, "batched/solver/test_newton.py::test_so_is_a_jam_as_stiff"),
    "MOST_PROXIMAL_STEPS": (1, "batched/solver/test_newton.py::test_so_is_a_jam_as_stiff"),
    "JOLT": (1e9, "batched/solver/test_stability.py::test_a_whip_gains_no_energy"),
    "BOUNDED_PASSES": (0, "joints/test_types.py::test_a_brake_holds_up_to_its_force"),
    "REDUNDANT": (0, "batched/solver/test_tuning.py::test_a_fast_linkage_with_redundant_rows_stay"),
    "LOOP_DAMPING": (0, "joints/test_conflicts.py::test_a_target_out_of_reach_ends_in_a_steady"),
    "CLOSED_LOOP": (1e9, "joints/test_conflicts.py::test_a_target_out_of_reach_ends_in_a_steady"),
    "FAST_IN_FLIGHT": (1e9, "batched/solver/test_spin.py::test_a_free_body_keeps_its_angular_momentum"),
    "FAST": (1e9, "batched/solver/test_spin.py::test_a_rotor_on_a_floating_body_keeps_their"),
    "SUBSTEP_TURN": (1e9, "batched/solver/test_rotors.py::test_a_gyroscope_precesses"),
    "SUBSTEP_SWING": (1, "batched/solver/test_rotors.py::test_weights_on_a_coasting_hub"),
    "MOST_SUBSTEPS": (2, "batched/solver/test_rotors.py::test_a_marble_rolls_on"),
    "STEADY": (0, "batched/solver/test_rotors.py::test_weights_on_a_coasting_hub"),
    "FLUTTER_MEMORY": (1, "batched/solver/test_rotors.py::test_weights_on_a_coasting_hub"),
    "BALANCED": (1e-30, "batched/solver/test_rotors.py::test_a_tumbling_drone"),
    "MOST_SURPLUS": (1e9, "batched/solver/test_passivity.py::test_a_light_hub"),
    "MOST_EXCHANGE": (1e9, "batched/solver/test_passivity.py::test_and_drains_none"),
    "CALM": (1e9, "batched/solver/test_passivity.py::test_and_drains_none"),
    "LOST_SPEED": (1e9, "batched/solver/test_passivity.py::test_a_long_arm"),
    "PRELOAD": (0, "batched/solver/test_impacts.py::test_as_many_balls_leave"),
    "SHEAR_DECAY": (0, "batched/solver/test_friction.py::test_a_plate_at_rest"),
    "STUCK_SPEED": (1e9, "batched/solver/test_friction.py::test_shedding_shear"),
    "SPIN_ITERATIONS": (2, "batched/solver/test_spin.py::test_a_rotor_on_a_floating_body_keeps_their"),
    "NEWTON_STEPS": (1, "batched/solver/test_spin.py::test_a_free_body_keeps_its_angular_momentum"),
    "WIDEST_GAP": (1e9, "batched/solver/test_compiled_step.py::test_a_world_that_changes_leaves_inside_one"),
    "WIDEST_ANGLE": (1e9, "batched/solver/test_tuning.py::test_a_body_that_is_turned_off_its_hinge_tak"),
    "LOOP_ALLOWANCE": (1, "batched/solver/test_tuning.py::test_a_fast_linkage_with_redundant_rows_stay"),
    "MOST_TENSION": (1e9, "batched/solver/test_stability.py::test_a_chain_leaves_the_compiled_step_where"),
    "SHORTEST_FREE_CHAIN": (999, "batched/solver/test_stability.py::test_an_imported_whip_takes_the_general_step"),
    "FAST_PASSIVE_TOLERANCE": (1e9, "batched/solver/test_compiled_step.py::test_a_thing_that_tumbles_fast_beside_a"),
    "MOST_CORRECTIONS": (1, "batched/solver/test_tuning.py::test_a_fast_linkage_with_redundant_rows_stay"),
    "MOST_FAST_CORRECTIONS": (1, "batched/solver/test_compiled_step.py::test_a_thing_that_tumbles_fast_beside_a_robo"),
    "KICK_SPEED": (1e9, "batched/test_characters.py::test_it_pushes_with_its_mass_times_its_accel"),
    "STAIR_SPEED": (0, "batched/test_characters.py::test_it_walks_up_and_down_slopes_and_stands"),
    "WHEEL_SWEEPS": (1, "batched/test_cars.py::test_a_hard_landing_ends_on_the_stops"),
    "STOPPED": (0, "batched/test_cars.py::test_it_shifts_up_to_its_top_speed"),
    "SHIFT": (1e9, "batched/test_cars.py::test_it_shifts_up_to_its_top_speed"),
    "FRICTION_USED": (1e9, "batched/test_cars.py::test_it_accelerates_as_its_engine_or_its_gri"),
    "STOP_RECOVERY": (0, "batched/solver/test_tuning.py::test_a_car_that_starts_past_its_stops_rises"),
    "MOST_STOP_SPEED": (1e9, "batched/solver/test_tuning.py::test_a_car_that_starts_past_its_stops_rises"),
    "SPECULATIVE_JOINT_SPEED": (0, "batched/solver/test_tuning.py::test_a_light_joint_that_a_heavy_one_nudges"),
    "SPECULATIVE_TENDON_SPEED": (0, "batched/solver/test_tuning.py::test_a_ball_that_is_knocked_to_the_end"),
    "RELEASE": (1e9, "batched/solver/test_stability.py::test_a_far_heavier_one_hardly_bobs"),
    "STACK_RELEASE": (1e9, "batched/solver/test_tuning.py::test_a_heavy_block_that_lands_on_light_cubes"),
    "CRUSH_DEPTH": (1e9, "batched/solver/test_tuning.py::test_a_ball_that_is_forced_into"),
    "CRUSH_SPEED": (1e9, "batched/solver/test_tuning.py::test_a_ball_that_is_forced_into"),
    "HEAVY_LOAD": (1e9, "batched/solver/test_stability.py::test_a_ragdoll_that_lies_on_its_own_arm"),
    "SINKING_DEPTH": (1e9, "batched/solver/test_stability.py::test_a_heavy_body_lands_on_a_light_foot"),
    "SUNKEN_DEPTH": (1e9, "batched/solver/test_stability.py::test_a_heavy_body_lands_on_a_light_foot"),
    "MOST_EXTRA_FOR_LIMITS": (1, "batched/solver/test_stability.py::test_a_load_that_falls_on_a_light_link"),
    "OVERRUN": (1e9, "batched/solver/test_stability.py::test_a_load_that_falls_on_a_light_link"),
    "FULL_STACK": (0, "batched/solver/test_contacts.py::test_a_block_of_any_weight"),
    "MOST_STIFFENING": (1e9, "joints/test_conflicts.py::test_links_that_a_loop_holds"),
    "MOST_CLOSING_TURN": (1e3, "joints/test_conflicts.py::test_a_target_that_jumps_far"),
    "STRAIN": (1e3, "joints/test_conflicts.py::test_a_target_that_jumps_far"),
    "INERTIA_ROUNDING": (0, "batched/solver/test_passivity.py::test_no_mass_ratio"),
    "TOLERATED_ROUNDING": (1e9, "batched/solver/test_passivity.py::test_no_mass_ratio"),
    "LAST_MIDDLE_ANGLE": (1e3, "batched/solver/test_stability.py::test_no_world_diverges_under_abuse"),
    "DIVERGING": (1e9, "batched/solver/test_random_scenes.py::test_nor_in_thousands"),
    "ANGLE_ROUNDING": (0, "batched/solver/test_tuning.py::test_an_arm_at_rest"),
    "LEAST_GUARDED_SPEED": (0, "batched/solver/test_tuning.py::test_an_arm_at_rest"),
    "PASSIVE_TOLERANCE": (0.1, "batched/solver/test_tuning.py::test_a_slow_wobble"),
    "MOST_TURN": (10, "batched/solver/test_tuning.py::test_a_body_that_is_spun_up"),
    "TENSION_DAMPING": (0, "batched/solver/test_stability.py::test_flutter_that"),
    "STAIR_PROBE": (0, "batched/test_characters.py::test_far_from_the_origin"),
    "STAIR_CLEARANCE": (0, "batched/test_characters.py::test_far_from_the_origin"),
    "NEAR_WALL": (0, "batched/test_characters.py::test_far_from_the_origin"),
    "TOO_FAST": (1e3, "batched/solver/test_tuning.py::test_an_arm_that_turns_by_radians"),
    "LEAST_PIVOT": (0, "joints/test_conflicts.py::test_a_jam_against_two_limits"),
    "MOST_LEVERAGE": (1e9, "batched/solver/test_tuning.py::test_a_limit_just_beyond_a_cranks_reach"),
    "RESPONSE_ROUNDING": (0, "batched/solver/test_tuning.py::test_a_needle_falls_at_any_angle"),
    "SLOWEST_DECAY": (1e9, "batched/solver/test_tuning.py::test_a_trace_of_damping_or_armature"),
    "TOLERANCE": (1e9, "batched/solver/test_tuning.py::test_a_damped_robot_whose_velocity_terms"),
}


def fails_without(name: str) -> bool:
    value, test = ABLATIONS[name]
    file, start = test.split("::")
    with TemporaryDirectory() as folder:
        with (install(None, Path(folder)) / "jointwise" / "_tuning.py").open("a", encoding="utf-8") as tuning:
            print(f"{name} = {value}", file=tuning)
        command = [sys.executable, "-m", "pytest", "-qx", ROOT / "tests" / file, "-k", start]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": folder}, capture_output=True).returncode == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CONSTANT", help="default: all")
    names, passed = parser.parse_args().names or ABLATIONS, []
    if unknown := set(names) - set(ABLATIONS):
        parser.error(f"{unknown.pop()!r} is no tuned constant; choose from {', '.join(ABLATIONS)}")
    for name in names:
        passed += [] if fails_without(name) else [name]
        print(f"{name}: its test {'still passes' if name in passed else 'fails, as it should'}", flush=True)
    sys.exit(bool(passed))


if __name__ == "__main__":
    main()
