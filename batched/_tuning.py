"""The solver's tuned constants, each with its unit and its reason.

`benchmarks/ablate.py` names a test for each, which fails when it is turned off.
"""

# Contacts and limits
RECOVERY = 0.6  # Of an overlap, in each step. Removing all of it would overshoot where sweeps have not converged.
MOST_RECOVERY_SPEED = 5.0  # m/s or rad/s, and that for each metre or radian of a deeper overlap. More would fling.
CONTACT_SLOP = 5e-4  # m, and less for small shapes. Pushing out such overlaps would keep resting things rocking.
LIMIT_SLOP = 1e-4  # m or rad, likewise.
SPECULATIVE_STEPS = 1.5  # Of its approach, for which a contact is made ahead of time.
SPECULATIVE_SPEED = 1.5  # m/s that other contacts may add to an approach within the step.
SPECULATIVE_JOINT_SPEED = 0.25  # m/s or rad/s that other rows may add to a joint's velocity,
SPECULATIVE_TENDON_SPEED = 5.0  # and m/s to a path's.
SPEED_MARGIN = 2.0  # Times a long shape's speed. An impact at one end can swing the other round that fast.
SKIN = 5e-4  # m. Shapes at rest keep their contact, and its warm start, across so narrow a gap.
LEAST_BOUNCE_SPEED = 0.01  # m/s. Otherwise bounces never end.
PRELOAD = 0.25  # Of a hit's impulse. A contact that bore more takes the hit at once, or a heavy load would rattle.

# Warm starts. Where sweeps have not converged, one acts as a spring, and a heavy load would bob on it for ever.
RELEASE = 10.0  # m/s². A contact that opens at the speed which this gives in one step gives up half of it,
STACK_RELEASE = 1.0  # and this is for one between two trees.
LEAST_OPENING = 1e-4  # m/s. Less is only what the sweeps left, and to act on that would make a grip creep.
CRUSH_DEPTH = 1e-2  # m. A contact that is deeper and still closing cannot be met, and would load up without end,
CRUSH_SPEED = 1.0  # so at this many m/s it gives up half.
SHEAR_DECAY = 0.004  # Of the friction of a body at rest, in each step. With more, a limb that needs it would creep.
STUCK_SPEED = 2e-7  # m/s and rad/s. A body that moves faster is not at rest, and keeps its friction.

# Sweeps
SETTLED_SPEED = 1e-5  # m/s or rad/s. A sweep that changes no speed by more has settled,
SETTLED_SHARE = 0.01  # and so has one that changes this share of a sliding contact's speed.
MOST_EXTRA = 8  # Times the usual sweeps, while loops or bounces have not settled,
MOST_EXTRA_IN_STACKS = 32  # while contacts between trees have not, since a load crosses one of them in each,
MOST_EXTRA_FOR_LIMITS = 4  # and while a limit gives way, as when a light head bears a whole body.
SINKING_DEPTH = 2e-3  # m a step. A rigid contact whose speed the last sweep changed by more gets further sweeps,
SUNKEN_DEPTH = 5e-5  # and this is for one that is twice its slop deep,
HEAVY_LOAD = 1e-2  # under a load that would drive it in by this many m in a step. Feet that only land do not pay.
JAM_SPEED = 0.03  # m/s. A soft contact within one tree whose speed the last sweep changed by more is in a jam.
JAM_DEPTH = 0.1  # m that a lone robot must overlap itself, in all. With less its limbs only knock, at no harm.
JAM_CONTACTS = 8  # That it must have with itself for Newton's method, which would hold up all the worlds of a GPU.
NEWTON_AFTER = 12  # Sweeps, after which soft contacts get Newton's method. Until then, sweeps are the cheaper.
MOST_NEWTON_SOLVES = 3  # In a step, each after as many sweeps again, in which the other rows catch up.
MOST_NEWTON_DOFS = 64  # Its cost grows with their cube.
NEWTON_TOLERANCE = 1e-3  # Of what the contacts add to the velocities. A stiff contact's rounding is not much less.
LINE_TOLERANCE = 0.1  # Of the length of one of its steps.
LEAST_COMPLIANCE = 1e-4  # Of a row's response. A stiffer row would take it many iterations, and swamp float32.
MOST_NEWTON_ITERATIONS = 12  # They bound the cost,
MOST_LINE_STEPS = 6  # and so do these, in each,
MOST_PROXIMAL_STEPS = 4  # and these, each of which is a solve with such rows softened.
FULL_STACK = 100  # Contacts. A stack with more gets fewer sweeps in proportion, down to `MOST_EXTRA`.
OVERRUN = 0.03  # m or rad past a rigid limit, which shows that it gives way.

# Joints in the general step
TENSION_DAMPING = 0.1  # Of the flutter's momentum in the inertia that geometric stiffness adds, in each step.
FLUTTER_MEMORY = 0.7  # Of a change of spin, which still counts as flutter a step later. At 1, steady spins would drain.
MOST_SURPLUS = 0.02  # Of the kinetic energy of an island, which the step may add. Resolved motion stays within it,
LEAST_GUARDED_SPEED = 0.01  # and below this many m/s, what it adds is rounding.
LOST_SPEED = 1e-5  # m/s that rounding may take from jointed bodies in a step, before it is put back.
MOST_STIFFENING = 2  # Times a loop's inertia, which the position pass's tension may add. More would pull yet harder.
JOLT = 0.1  # rad: a change of spin, times the step, at which the Coriolis terms fade. They would add energy.
MOST_CLOSING_TURN = 0.3  # rad a step. A gap beyond the reach of the linear model closes over several steps,
STRAIN = 0.1  # and from this share of that reach, a tree's child is slid back.
INERTIA_ROUNDING = 1  # Units in the last place of a child's inertia, which its parent has at least,
TOLERATED_ROUNDING = 0.02  # once that is over this share of its own. Up to there, the mass matrix stays as it is.
LAST_MIDDLE_ANGLE = 1.4  # rad, at which soft limits turn rigid. The other angles then turn 6 times as fast as the body.

# Loops
BOUNDED_PASSES = 4  # Over the limits and motors in a loop, in each sweep. They are coupled far more than a tree's.
MOST_LEVERAGE = 10  # A limit that would have to move its loop this many times faster than itself yields.
RESPONSE_ROUNDING = 40  # Units in the last place. With them added, the matrix stays positive definite.
LEAST_PIVOT = 5  # Times that rounding. A row with a smaller pivot is redundant.
REDUNDANT = 1e-6  # Of a row's response in the compiled step. With less left, the equalities already decide its speed.
LOOP_DAMPING = 10  # Times a loop's error, as a share of its size: the pivot below which a row is damped.
CLOSED_LOOP = 2e-3  # Of a loop's size, or rad. A narrower gap is one that the position pass left, and no conflict.

# Fast rotation, in rad a step
FAST_IN_FLIGHT = 0.01  # From here a free body takes the energy-momentum rule,
FAST = 0.1  # and any other tree's velocity terms are solved to the end. Below, the usual ones drift too little to see.
TOO_FAST = 1.2  # The exact terms do not converge beyond this, and the compiled step gives up.
MOST_TURN = 1.5  # A body turns by no more, in the very step that spins it up.
SUBSTEP_TURN = 1.0  # With more, the general step is split,
SUBSTEP_SWING = 0.3  # and so it is if a joint's anchor swings by this much. Its speed is then off by 1.5%.
MOST_SUBSTEPS = 64  # They bound the cost. A spin that needs more is capped, and flagged.
STEADY = 0.01  # A spin that changes by less in a step gets the exact terms even in a chain, or under tension.
DIVERGING = 0.3  # Iterations or late sweeps that change a spin by this much will not converge.
SPIN_ITERATIONS = 32  # Of the exact terms, which is enough at `TOO_FAST`,
NEWTON_STEPS = 4  # and of the energy-momentum rule, at `MOST_TURN`.

# What the compiled step takes on
WIDEST_GAP = 2e-4  # m. A world takes the general step while a joint is further open, as after a body was moved alone,
WIDEST_ANGLE = 2e-3  # or by this many rad.
LOOP_ALLOWANCE = 5  # Times those for a loop, whose gap is closed only a step later.
MOST_TENSION = 0.25  # h² K / D, of geometric stiffness. A long chain's zigzag has 4 times that, and is unstable from 4.
BALANCED = 1e-3  # Of its inertia and of its size, by which a rotor may be uneven, and still spin at any speed.
MOST_EXCHANGE = 0.03  # Of a passive tree's kinetic energy, which its velocity terms may move in a step.
CALM = 0.01  # rad a step, below which such a tree comes back. Each change of step would cost it some energy.
SHORTEST_FREE_CHAIN = 3  # Joints that swing freely in a row. In joint space such a chain gains energy where it cracks.
SLOWEST_DECAY = 2.0  # s. A joint whose damping takes longer to stop its link hides no gain, so its tree is checked.
ANGLE_ROUNDING = 16  # Units in the last place, within which the last step's angle holds. Otherwise it would creep.

# Its velocity terms. A tolerance is the last correction's size, as a share of the tree's whole change of velocity.
TOLERANCE = 0.1  # With more left, the step gives up.
PASSIVE_TOLERANCE = 1e-3  # With no actuator, nothing hides a drift of energy,
FAST_PASSIVE_TOLERANCE = 1e-5  # and the drift grows with the spin. A rotor's servo does not hide it either.
MOST_CORRECTIONS = 4  # They bound the cost,
MOST_FAST_CORRECTIONS = 16  # and a fast, passive tree needs this many.

# Characters
KICK_SPEED = 0.1  # m/s. An upward kick of more than this takes a character off its floor.
STAIR_SPEED = 3.0  # m/s up or down a stair, on top of the walking speed.
STAIR_PROBE = 0.015  # m beyond a stair's edge, where a ray finds its top.
STAIR_CLEARANCE = 5e-4  # m above that top. A lip of four times this is ignored.
NEAR_WALL = 0.02  # m, within which a character counts as touching a wall.

# Cars
WHEEL_SWEEPS = 8  # Over the four wheels, which share one chassis.
STOPPED = 0.1  # m/s. Below it, a pedal that was braking drives.
SHIFT = 0.9  # Of the engine's top speed, at which it shifts up. The torque fades before the top.
FRICTION_USED = 0.85  # Of a tyre's grip, by the engine or the brakes at most. That leaves some to steer with.
STOP_RECOVERY = 0.2  # Of the overlap of a suspension's stop or of the limit on tilt, in each step,
MOST_STOP_SPEED = 0.5  # and at most this many m/s or rad/s. A car has no position pass, so that speed stays.
